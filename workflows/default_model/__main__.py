"""Rebuild the default model from seeds, and measure it for its model card. Finished steps are skipped."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu.jobs.folder import digest
from coffea_pu.nn.model_file import BUNDLED
from workflows import embedding
from workflows.collisions import in_parallel, remembered
from workflows.default_model import boosted_w, real, simulated
from workflows.default_model.pretrain import pretrain
from workflows.default_model.samples import ALTERED, BOOSTED_W, CMS, CONDITIONS, Samples
from workflows.delphes.simulate import Delphes

EARLIER = Path(__file__).parents[2] / "tests/data/v1/retrained.safetensors"
"""The last default of model format 1."""

COLLISIONS = "miniaod_2015_singlemuon.root"
FULL_SIMULATION = (["miniaod_ul_mc_2.root", "pfnano.root"], ["miniaod_ul_mc_1.root"])
"""The files that are kept for the test, and the one that was looked at in tuning."""

W = "Boosted W"


@dataclass(frozen=True)
class Study:
    folder: Path
    samples: Samples

    def model(self) -> pu.GNN:
        if not (path := self.folder / "default.safetensors").exists():
            pretrain(self.folder / "pretraining").save(path)
        return pu.GNN(path)

    def _boosted(self, split: str) -> Any:
        return self.samples.events(split, "boostedw", CONDITIONS[CMS], BOOSTED_W[split])

    def best_tuned(self, name: str) -> dict[str, str]:
        def scan() -> dict[str, str]:
            if name == W:
                return boosted_w.best_tuned(self._boosted("validation"))
            return simulated.best_tuned(self.samples, CONDITIONS[name])

        return remembered(self.folder / "tuned" / f"{name}.json", scan)

    def prepare(self, name: str | None) -> None:
        """Train, or make a condition's samples and tune its PUPPI."""
        if name is None:
            self.model()
        else:
            self.best_tuned(name)

    def compare(self, name: str) -> Any:
        def on_the_test_events() -> Any:
            if name == W:
                return boosted_w.compare(self._boosted("test"), self.best_tuned(W), self.model())
            models = {simulated.DEFAULT: self.model(), simulated.EARLIER: pu.GNN(EARLIER)}
            best = self.best_tuned(name) if name in CONDITIONS else {}
            return simulated.compare(self.samples, (CONDITIONS | ALTERED)[name], best, models)

        return remembered(
            self.folder / "scores" / f"{digest([name, self.model().stored.sha256])}.json", on_the_test_events
        )

    def on_real_events(self, data: Path) -> list[str]:
        models = {"Default": self.model(), "Earlier default": pu.GNN(EARLIER)}
        collisions = pu.read(data / COLLISIONS)[1::2]
        samples = {"Collisions": collisions, "With pileup added": embedding.embed(collisions)[0]}
        samples[CMS] = next(self.samples.events("test", "hbb", CONDITIONS[CMS], 500))
        return [
            embedding.report(data / COLLISIONS, "odd", models),
            *(real.full_simulation([data / name for name in names], models) for names in FULL_SIMULATION),
            real.lone_particles(self.model(), samples),
        ]


@click.command(help=__doc__)
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, path_type=Path), help="Delphes' folder.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder of real input files.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/default_model", show_default=True)
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True)
@click.option("--bundle", is_flag=True, help="Make the trained network the package's GNN().")
def main(home: Path, data: Path | None, output: Path, workers: int, bundle: bool) -> None:
    study = Study(output, Samples(output, Delphes(home)))
    in_parallel(study.prepare, [(name,) for name in (None, *CONDITIONS, W)], workers)
    if bundle:
        shutil.copyfile(str(study.model().model), BUNDLED / "default.safetensors")
    in_parallel(study.compare, [(name,) for name in (*CONDITIONS, W, *ALTERED)], workers)

    found = {name: study.compare(name) for name in CONDITIONS}
    parts = [] if data is None else study.on_real_events(data)
    parts += [
        simulated.gains(found, simulated.BEST, "Resolution (gain over best-tuned PUPPI)"),
        simulated.gains(found, simulated.EARLIER, "Resolution (gain over the earlier default)"),
        simulated.jets_found(found[CMS]),
        simulated.altered({name: study.compare(name) for name in ALTERED}),
        study.compare(W),
    ]
    (output / "tables.md").write_text("\n".join(parts), "utf-8")
    click.echo("\n".join(parts))


if __name__ == "__main__":
    main()
