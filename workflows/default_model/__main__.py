"""Train the default model from two seeds, and measure it for its model card. Finished steps are skipped."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu.jobs.folder import digest
from coffea_pu.nn.model_file import BUNDLED, Model
from workflows.collisions import in_parallel, remembered
from workflows.default_model import boosted_w, paired, pretrain, real, simulated
from workflows.default_model.samples import ALTERED, BOOSTED_W, CMS, CONDITIONS, INCLUSIVE_Z, Samples
from workflows.delphes.simulate import Delphes

BUNDLED_SEED, OTHER_SEED = 0, 1
DEFAULT, SECOND, RELEASED = "Default", "Second seed", "Released"
W, Z = "Boosted W", "Inclusive Z"


@dataclass(frozen=True)
class Study:
    folder: Path
    samples: Samples

    def model(self, seed: int = BUNDLED_SEED) -> pu.GNN:
        collisions, for_jets = self.folder / "pretraining", self.folder / f"jets_{seed}.safetensors"
        if not (path := self.folder / f"default_{seed}.safetensors").exists():
            if not for_jets.exists():
                pretrain.for_jets(collisions, seed).save(for_jets)
            pretrain.for_met(collisions, Model.load(for_jets)).save(path)
        return pu.GNN(path)

    def models(self) -> dict[str, pu.GNN]:
        return {DEFAULT: self.model(), SECOND: self.model(OTHER_SEED), RELEASED: pu.GNN(pretrain.START)}

    def _events(self, split: str, process: str, count: int, condition: str = CMS) -> Iterator[pu.Events]:
        return self.samples.events(split, process, CONDITIONS[condition], count)

    def best_tuned(self, name: str) -> simulated.Settings:
        def scan() -> simulated.Settings:
            if name == W:
                return boosted_w.best_tuned(self._events("validation", "boostedw", BOOSTED_W["validation"]))
            return simulated.best_tuned(self.samples, CONDITIONS[name])

        return remembered(self.folder / "tuned" / f"{name}.json", scan)

    def prepare(self, step: int | str) -> None:
        """Train from a seed; or make a condition's samples, and tune its PUPPI."""
        if isinstance(step, int):
            self.model(step)
        else:
            self.best_tuned(step)

    def _remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        models = [model.stored.sha256 for model in self.models().values()]
        return remembered(self.folder / "scores" / f"{digest([name, *models])}.json", compute)

    def compare(self, name: str) -> Any:
        def on_the_test_events() -> Any:
            if name == W:
                events = self._events("test", "boostedw", BOOSTED_W["test"])
                return boosted_w.compare(events, self.best_tuned(W), self.model())
            if name == Z:
                rivals = simulated.puppis_for_met(self.best_tuned(CMS))
                return paired.met_scores(self._events("test", "inclusivez", INCLUSIVE_Z), self.models() | rivals)
            models = {simulated.DEFAULT: self.model()}
            if name in ALTERED:
                return simulated.compare(self.samples, ALTERED[name], {}, models)
            models[simulated.RELEASED] = pu.GNN(pretrain.START)
            if name == CMS:
                models[SECOND] = self.model(OTHER_SEED)
            found = simulated.compare(self.samples, CONDITIONS[name], self.best_tuned(name), models)
            events = self._events("test", "hbb", CONDITIONS[name].test[1], name)
            return found | {"jets found": paired.jets_found(events, self.model(), models[simulated.RELEASED])}

        return self._remembered(name, on_the_test_events)

    def tables(self) -> list[str]:
        found = {name: self.compare(name) for name in CONDITIONS}
        jets_found = {name: scores["jets found"] for name, scores in found.items()}
        return [
            paired.met_table("MET error, GeV (gain over the released default)", self.compare(Z), RELEASED),
            simulated.gains(found, simulated.BEST, "Resolution (gain over best-tuned PUPPI)"),
            simulated.gains(found, simulated.RELEASED, "Resolution (gain over the released default)"),
            paired.jets_table("(Difference from the released default)", jets_found),
            simulated.gains({CMS: found[CMS]}, SECOND, "Resolution (gain over the second seed)"),
            simulated.jets_found(found[CMS]),
            simulated.altered({name: self.compare(name) for name in ALTERED}),
            self.compare(W),
        ]


@click.command(help=__doc__)
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, path_type=Path), help="Delphes' folder.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder of real input files.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/default_model", show_default=True)
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True)
@click.option("--bundle", is_flag=True, help="Make the network of the first seed the package's GNN().")
def main(home: Path, data: Path | None, output: Path, workers: int, bundle: bool) -> None:
    study = Study(output, Samples(output, Delphes(home)))
    in_parallel(study.prepare, [(step,) for step in (BUNDLED_SEED, *CONDITIONS, W, OTHER_SEED)], workers)
    if bundle:
        shutil.copyfile(str(study.model().model), BUNDLED / "default.safetensors")
    in_parallel(study.compare, [(name,) for name in (Z, *CONDITIONS, W, *ALTERED)], workers)
    parts = [*([] if data is None else real.report(data, study.models())), *study.tables()]
    (output / "tables.md").write_text("\n".join(parts), "utf-8")
    click.echo("\n".join(parts))


if __name__ == "__main__":
    main()
