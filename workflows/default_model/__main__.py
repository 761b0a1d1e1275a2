"""Rebuild the default model from seeds, and measure it for its model card. Finished steps are skipped."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu.nn.model_file import BUNDLED
from coffea_pu.running.folder import digest
from coffea_pu.running.tuning import scan
from workflows.collisions import in_parallel, remembered
from workflows.default_model import checks, tables
from workflows.default_model.samples import CMS, CONDITIONS, PARTICLE, TRAINING_PROCESSES, Samples
from workflows.delphes.simulate import Delphes
from workflows.markdown import table

EPOCHS = 3
# Seed 0 is bundled, whatever it scores: choosing among the seeds by their scores would let truth in.
MODELS: dict[str, dict[str, Any]] = {
    "Default": {"seed": 0},
    "Seed 1": {"seed": 1},
    "Seed 2": {"seed": 2},
    "Supervised twin": {"seed": 0, "supervised": True},
}
COMPARISONS = [(name, 0.7) for name in CONDITIONS] + [(PARTICLE, 0.4), (CMS, 0.4)]


@dataclass(frozen=True)
class Study:
    folder: Path
    samples: Samples

    def model(self, name: str) -> pu.GNN:
        path = self.folder / "models" / f"{name.lower().replace(' ', '_')}.safetensors"
        if not path.exists():
            click.echo(f"Training: {name}")
            files = self.samples.training()
            pu.train(
                files,
                path,
                balance=True,
                epochs=EPOCHS,
                validation=self.samples.held_out(),
                progress=False,
                **MODELS[name],
            )
        return pu.GNN(path)

    def _scores(self, split: str, name: str, radius: float, methods: dict[str, Any]) -> checks.Scores:
        path = self.folder / "scores" / f"{digest([split, CONDITIONS[name], radius, methods])}.json"
        return remembered(
            path, lambda: checks.scores(self.samples.of(split, CONDITIONS[name]), methods, CONDITIONS[name], radius)
        )

    def puppis(self, name: str, radius: float) -> tuple[checks.Scores, checks.Scores]:
        """The whole scan, on the validation events and on the test events."""
        candidates = checks.puppi_scan(CONDITIONS[name])
        return self._scores("validation", name, radius, candidates), self._scores("test", name, radius, candidates)

    def compare(self, name: str, radius: float) -> tuple[checks.Scores, ...]:
        names = list(MODELS) if name in (PARTICLE, CMS) and radius == 0.7 else ["Default"]
        return *self.puppis(name, radius), self._scores("test", name, radius, {own: self.model(own) for own in names})

    def contaminated(self) -> checks.Scores:
        """Training on Delphes at pileup 60 alone: as it is, and with a fifth of the input being W and top events."""
        clean = [path for name in TRAINING_PROCESSES for path in self.samples.files("train", name, "cms", 60, 3000)]
        real_met = [path for name in ("wlnu", "ttbar") for path in self.samples.files("train", name, "cms", 60, 750)]
        models = {}
        for name, files in {"Z and dijets": clean, "With 20% W and top": clean + real_met}.items():
            if not (path := self.folder / "models" / f"delphes_only_{len(files)}_files.safetensors").exists():
                pu.train(files, path, balance=True, epochs=3, progress=False)
            models[name] = pu.GNN(path)
        return self._scores("test", CMS, 0.7, models)

    def costs(self) -> dict[str, Any]:
        """What a gain in resolution must not be bought with, at particle level and on Delphes."""
        model, found = self.model("Default"), {}
        for title, detector, pileup in (("Particle level", None, 80), ("Delphes CMS", "cms", 60)):
            z = self.samples.files("test", "zmumu", detector, pileup, 2000)
            tails = scan(z, {"default": model, "puppi": pu.Puppi()}, radius=None, progress=False).scores
            photons = checks.isolated_kept(self.samples.files("test", "photonjet", detector, pileup, 500), model, (22,))
            leptons = checks.isolated_kept(z, model, (11, 13))
            alone = checks.jet_pt_kept(self.samples.files("test", "hbb", detector, 0, 500), model)
            found[title] = {
                "99th percentile of MET in Z(μμ), default / PUPPI [GeV]": " / ".join(
                    f"{own['met_99th_percentile']:.1f}" for own in tails.values()
                ),
                "pT kept of isolated photons above 20 GeV": "{:.4f} ({} photons)".format(*photons),
                "pT kept of isolated leptons above 20 GeV": "{:.4f} ({} leptons)".format(*leptons),
                "pT kept of the leading jet, with no pileup": f"{alone:.4f}",
            }
        return found


@click.command(help=__doc__)
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, path_type=Path), help="Delphes' folder.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/default_model", show_default=True)
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True)
@click.option("--pfnano", type=click.Path(exists=True, path_type=Path), help="A real PFNano file, for a smoke test.")
@click.option("--bundle", is_flag=True, help="Make the trained network the package's GNN().")
def main(home: Path, output: Path, workers: int, pfnano: Path | None, bundle: bool) -> None:
    samples = Samples(output, Delphes(home))
    study = Study(output, samples)

    def simulate(split: str) -> None:
        if split == "train":
            samples.training()
            samples.held_out()
        else:
            for condition in CONDITIONS.values():
                samples.of(split, condition)

    in_parallel(simulate, [("train",), ("test",), ("validation",)], workers)
    in_parallel(study.model, [(name,) for name in MODELS], workers)
    if bundle:
        shutil.copyfile(str(study.model("Default").model), BUNDLED / "default.safetensors")
    in_parallel(study.compare, COMPARISONS, workers)

    found, costs = {name: study.compare(name, 0.7) for name in CONDITIONS}, study.costs()
    parts = [
        tables.headline(f"{name}, R = {r}", *study.compare(name, r)) for r in (0.7, 0.4) for name in (PARTICLE, CMS)
    ]
    parts += [tables.everywhere(found), tables.jets_found({name: found[name] for name in (PARTICLE, CMS)})]
    parts.append(table(["", *costs], ([key, *(own[key] for own in costs.values())] for key in costs["Delphes CMS"])))
    parts.append(tables.headline("Trained on Delphes alone", *study.puppis(CMS, 0.7), study.contaminated()))
    if pfnano is not None:
        parts.append(f"Over CMS's stored PUPPI: {json.dumps(checks.against_cms(pfnano, study.model('Default')))}\n")
    (output / "tables.md").write_text("\n".join(parts), "utf-8")
    click.echo("\n".join(parts))


if __name__ == "__main__":
    main()
