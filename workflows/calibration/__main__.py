"""The figures of docs/calibration.md. Samples and calibrations that are there are used again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

import coffea_pu as pu
from coffea_pu.calibration.stored import Calibration
from coffea_pu.methods.names import named_methods
from workflows.calibration import closure, distorted
from workflows.calibration.closure import Found
from workflows.calibration.samples import DELPHES, FAST, Detector, Sample, Samples
from workflows.delphes.simulate import Delphes

RADIUS = 0.4
METHODS = ("gnn", "puppi")


@dataclass(frozen=True)
class Study:
    samples: Samples

    def calibration(self, name: str, method: str, samples: Sequence[Sample]) -> Calibration:
        if not (path := self.samples.folder / f"{name} {method}.json").exists():
            files = [file for sample in samples for file in self.samples.files(sample)]
            pu.calibrate(files, path, method, radius=RADIUS, executor="in-process", progress=False)
        return Calibration.load(path)

    def found(self, samples: Sequence[Sample], method: str, calibration: Calibration) -> Found:
        return Found.of(self.samples.chunks(*samples), named_methods([method])[method], calibration)

    def _closure(self, detector: Detector) -> Iterator[str]:
        calibration = self.calibration(detector.name, "gnn", detector.derive)
        tested = dict.fromkeys([*detector.other_mixes, *detector.with_met])
        found = {str(sample): self.found([sample], "gnn", calibration) for sample in tested}
        mixes = {str(sample): found[str(sample)] for sample in detector.other_mixes}
        if detector.same_mix:
            same = {"Same mix": self.found(detector.same_mix, "gnn", calibration)}
            yield closure.jet_table(detector.name, same, "SimulationStat")
            yield closure.significance_table(detector.name, same)
        yield closure.jet_table(detector.name, mixes, "Flavour")
        yield closure.pileup_id_table(detector.name, mixes)
        yield closure.met_table(
            f"{detector.name}: MET", {str(sample): found[str(sample)] for sample in detector.with_met}
        )

    def fast(self) -> Iterator[str]:
        return self._closure(FAST)

    def delphes(self) -> Iterator[str]:
        yield from self._closure(DELPHES)
        sample, puppis = DELPHES.with_met[0], self.calibration(DELPHES.name, "puppi", DELPHES.derive)
        yield closure.met_table("Delphes: PUPPI's type 1", {str(sample): self.found([sample], "puppi", puppis)})

    def pileup(self) -> Iterator[str]:
        """Derived at a low pileup, and used at 200."""
        found = {
            f"{method}, {detector.name}": self.found(
                [detector.high_pileup], method, self.calibration(f"{detector.name} low", method, [detector.low_pileup])
            )
            for detector in (FAST, DELPHES)
            for method in METHODS
        }
        yield closure.jet_table("Beyond its pileup", found, "Total")

    def data(self) -> Iterator[str]:
        return distorted.Study(self.samples, pu.GNN(), self.calibration(FAST.name, "gnn", FAST.derive)).tables()


PARTS = ("fast", "delphes", "pileup", "data")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/calibration", show_default=True)
def main(parts: tuple[str, ...], home: Path, output: Path) -> None:
    for part in parts or PARTS:
        for text in getattr(Study(Samples(output, Delphes(home))), part)():
            click.echo(text)


if __name__ == "__main__":
    main()
