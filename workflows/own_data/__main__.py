"""What `train` gains, and what its guard lets through: the tables of docs/training.md. Finished steps are skipped."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import click

import coffea_pu as pu
from coffea_pu.scoring.paired import gain_key
from coffea_pu.scoring.tables import Field, gain_field
from coffea_pu.training import verdict
from coffea_pu.training.stages import Stages
from coffea_pu.training.validation import describe
from workflows import embedding
from workflows.collisions import Cache, remembered
from workflows.default_model import paired
from workflows.default_model.real import COLLISIONS
from workflows.delphes.simulate import Delphes
from workflows.markdown import score_table
from workflows.own_data import scoring
from workflows.own_data.samples import PILEUP, Detector

DEFAULT = "Default"


@dataclass(frozen=True)
class Study:
    folder: Path
    delphes: Delphes
    data: Path | None

    def trained(self, name: str, files: Any, start_from: str | None = "default", **options: Any) -> pu.GNN:
        """Its validation and its CPU time are kept beside it."""
        if not (path := self.folder / "models" / f"{name}.safetensors").exists():
            start = time.process_time()
            about = pu.train(files, path, start_from=start_from, progress=False, **options).about["training"]
            path.with_suffix(".txt").write_text(f"{describe(about)}\n{time.process_time() - start:.0f} s\n", "utf-8")
        return pu.GNN(path)

    def candidate(self, name: str, files: Any, **options: Any) -> tuple[pu.GNN, str]:
        """The new weights for jets, even where `train` would keep the start; and what its guard says of them."""

        def train() -> str:
            said, judge = [], verdict.by_physics
            with (
                mock.patch.object(verdict, "by_physics", lambda *given: said.append(judge(*given))),
                mock.patch.object(Stages, "for_met", return_value=None),
            ):
                self.trained(name, files, **options)
            return "Accepted" if said[0] is None else f"Refused: {said[0]}"

        said = remembered(self.folder / "models" / f"{name}.json", train)
        return self.trained(name, files), said

    def met(self) -> Iterator[str]:
        """A detector outside the pretraining: its Z(μμ) events alone, beside the truth of as many Z(νν) events."""
        noisy = Detector("noisy", self.folder, self.delphes)
        files = noisy.data({"zmumu": 1000, "drellyan": 1000})
        simulation = noisy.data({"znunu": 1000, "inclusivez": 1000})
        models = {
            DEFAULT: pu.GNN(),
            "Z(μμ), `--met-only`": self.trained("noisy_z", files, met_only=True),
            "The truth, `--met-only`": self.trained("noisy_truth_met", simulation, met_only=True, supervised=True),
            "The truth, both weights": self.trained("noisy_truth", simulation, supervised=True),
        }
        test = [*noisy.files("test", "inclusivez", 1000), *noisy.files("test", "znunu", 1000)]
        found = paired.met_scores(map(pu.read, test), models)
        yield paired.met_table("MET error, GeV (gain over the default)", found, DEFAULT)

    def guard(self) -> Iterator[str]:
        """What the guard says without truth, beside what the truth shows of the same weights."""
        rows: dict[str, dict[str, Any]] = {}
        for name in PILEUP:
            detector = Detector(name, self.folder, self.delphes)
            files, pool = detector.data({"zmumu": 1000, "dijet": 500}), detector.files("train", "pileup", 500)
            model, said = self.candidate(f"{name}_mixing", files, pileup=pool)
            znunu, hbb = (detector.files("test", process, 1000) for process in ("znunu", "hbb"))
            rows[name] = scoring.score({DEFAULT: pu.GNN(), "new": model}, znunu, hbb)["new"]
            rows[name] |= paired.jets_found(map(pu.read, hbb), model, pu.GNN()) | {"said": said}
        gains = {"met": "MET", "jet_pt": "Jet pT", "jet_mass": "Jet mass"}
        fields = [gain_field(title, gain_key(key, DEFAULT)) for key, title in gains.items()]
        fields += [
            Field(title, f"{key}_difference", digits=3, signed=True)
            for key, title in {"fakes": "Fakes an event", "forward": "Forward jets found"}.items()
        ]
        yield score_table("Gain or difference, by the truth", rows, [*fields, Field("The guard", "said")])

    def collisions(self) -> Iterator[str]:
        """Trained on the even entries, and validated on the odd ones with all of them as the pool."""
        if self.data is None:
            raise click.UsageError("This part needs --data")
        events = pu.read(self.data / COLLISIONS)
        signal, without_jets = embedding.signal_and_pool(events[::2])
        model, said = self.candidate("collisions", signal, pileup=without_jets)
        methods = {"new": model, "default": pu.GNN()}
        found = pu.validate(events[1::2], self.folder / "collisions", methods, pileup=events[1::2], progress=False)
        yield f"{said}\n{found}"

    def scratch(self) -> Iterator[str]:
        """From scratch at particle level and pileup 80."""
        cache = Cache(self.folder / "particle", "own data", 10_000)
        files = [
            cache.sample("train", process, 80, range(2000), 2000) for process in ("zmumu", "dijet", "znunu", "hbb")
        ]
        models = {DEFAULT: pu.GNN(), "From scratch": self.trained("scratch", files, None)}
        test = ([cache.sample("test", process, 80, range(4000), 4000)] for process in ("znunu", "hbb"))
        yield scoring.describe("Resolution (gain over the default)", scoring.score(models, *test))


PARTS = ("met", "guard", "collisions", "scratch")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, path_type=Path), help="Delphes' folder.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder of real input files.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/own_data", show_default=True)
def main(parts: tuple[str, ...], home: Path, data: Path | None, output: Path) -> None:
    for part in parts or PARTS:
        for text in getattr(Study(output, Delphes(home), data), part)():
            click.echo(text)


if __name__ == "__main__":
    main()
