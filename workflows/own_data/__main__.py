"""What `train` gains, and that it does no harm: the tables of docs/training.md. Finished steps are skipped."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import click

import coffea_pu as pu
from coffea_pu.methods.calling import apply
from coffea_pu.training import verdict
from coffea_pu.training.validation import describe
from workflows import embedding, real_events
from workflows.collisions import Cache
from workflows.default_model import real
from workflows.default_model.__main__ import COLLISIONS, EARLIER, FULL_SIMULATION
from workflows.delphes.simulate import Delphes
from workflows.own_data import scoring
from workflows.own_data.samples import Detector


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

    def unjudged(self, name: str, files: Any, **options: Any) -> pu.GNN:
        """The new network, even where `train` would keep the start."""
        with mock.patch.object(verdict, "by_physics", return_value=None):
            return self.trained(name, files, **options)

    def gap(self) -> Iterator[str]:
        """A detector outside the pretraining: each signal, on the same events for as many steps."""
        noisy = Detector("noisy", self.folder, self.delphes)
        files, pool = noisy.data(2500), noisy.files("train", "pileup", 1000)
        models = {
            "Default": pu.GNN(),
            "Masking": self.unjudged("noisy_masking", files, balance=False),
            "Masking and balance": self.unjudged("noisy_balance", files),
            "Mixing": self.unjudged("noisy_mixing", files, pileup=pool, balance=False),
            "Mixing and balance": self.trained("noisy", files, pileup=pool),
            "The truth, three times as long": self.trained("noisy_truth", files, supervised=True, epochs=15),
        }
        test = noisy.files("test", "znunu", 1500), noisy.files("test", "hbb", 3000)
        yield scoring.describe("Resolution (gain over the default)", scoring.score(_labelled(models), *test))

    def collisions(self) -> Iterator[str]:
        """Trained on the even entries, and tested on the odd ones."""
        if self.data is None:
            raise click.UsageError("This part needs --data")
        events = pu.read(self.data / COLLISIONS)
        signal, pool = embedding.signal_and_pool(events[::2])
        models = _labelled({"Default": pu.GNN(), "Fine-tuned": self.trained("collisions", signal, pileup=pool)})
        mixed, reference = embedding.embed(events[1::2])
        weights = {name: apply(name, model, mixed, COLLISIONS) for name, model in models.items()}
        found = real_events.scores(weights, mixed, reference, rescaled=True)
        yield real_events.compare(f"Embedding, {len(mixed)} events", found, "Default", "Recoil")
        yield real.full_simulation(
            [self.data / name for names in FULL_SIMULATION for name in names], dict(reversed(models.items()))
        )

    def harm(self) -> Iterator[str]:
        """Delphes' CMS card, where the default has little to learn. A fifth of the events are W and top."""
        cms = Detector("cms", self.folder, self.delphes)
        files, hard = cms.data(5000), pu.read(cms.files("train", "hbb", 200)[0])
        pools = {"no pool": None, "zero bias": cms.files("train", "pileup", 500), "a hard pool": hard}
        models = {"Default": pu.GNN()}
        for count, name in [(count, name) for count in (20, 400, 4000) for name in pools]:
            if (count, name) != (4000, "no pool"):  # which the hard pool comes to, once it is left out
                options: dict[str, Any] = {"pileup": pools[name], "max_events": count}
                models[f"{count} events, {name}"] = self.trained(f"cms {count} {name}", files, **options)
        changed = {name: model for name, model in models.items() if not model.about["training"].get("not_better")}
        yield f"These hold the starting weights: {'; '.join(name for name in models if name not in changed)}.\n"
        options = {"pileup": pools["zero bias"], "max_events": 4000}
        changed["Mixing on 4000 events, not judged"] = self.unjudged("cms_mixing", files, **options)
        test = cms.files("test", "znunu", 1000), cms.files("test", "hbb", 1000)
        yield scoring.describe("Resolution (gain over the default)", scoring.score(changed, *test))

    def scratch(self) -> Iterator[str]:
        """From scratch at particle level and pileup 80."""
        cache = Cache(self.folder / "particle", "own data", 10_000)
        files = [
            cache.sample("train", process, 80, range(2000), 2000) for process in ("zmumu", "dijet", "znunu", "hbb")
        ]
        models = {"Earlier default": pu.GNN(EARLIER), "From scratch": self.trained("scratch", files, None)}
        test = ([cache.sample("test", process, 80, range(4000), 4000)] for process in ("znunu", "hbb"))
        yield scoring.describe("Resolution (gain over the earlier default)", scoring.score(models, *test))


def _labelled(models: dict[str, pu.GNN]) -> dict[str, pu.GNN]:
    kept = {name: bool(model.about["training"].get("not_better")) for name, model in models.items()}
    return {name + ": the start is kept" * kept[name]: model for name, model in models.items()}


PARTS = ("gap", "collisions", "harm", "scratch")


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
