"""Reproduce arXiv:2203.15823 and its slides: simulate, train, evaluate and draw. Finished steps are skipped."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from matplotlib.figure import Figure

import coffea_pu as pu
from coffea_pu.nn.model_file import BUNDLED
from workflows.collisions import Cache, in_parallel, remembered
from workflows.default_model.simulated import settings_of
from workflows.paper import published, tables

# Events to train, validate and test on. These are the paper's, except for the larger test at pileup 80.
SIZES = {20: (3000, 1000, 1000), 80: (3000, 1000, 4000), 140: (2000, 800, 800)}
SPLITS = ("train", "validation", "test")
EPOCHS = 5
TRAININGS = [
    (architecture, supervised, pileup)
    for architecture, pileup in [("paper", 80), ("slides", 80), ("graphsage", 80), ("paper", 140), ("paper", 20)]
    for supervised in (False, True)
]


@dataclass(frozen=True)
class Study:
    folder: Path
    cache: Cache
    quick: bool

    def sample(self, split: str, pileup: int, process: str = "znunu") -> Path:
        few = dict.fromkeys(SIZES, 8) | ({} if split == "train" else {80: 30})  # a resolution needs 20 events
        sizes = {level: few[level] if self.quick else counts[SPLITS.index(split)] for level, counts in SIZES.items()}
        first = sum(count for level, count in sizes.items() if level < pileup and process == "znunu")
        total = sum(sizes.values()) if process == "znunu" else sizes[pileup]
        return self.cache.sample(split, process, pileup, range(first, first + sizes[pileup]), total)

    def model(self, architecture: str, supervised: bool = False, pileup: int = 80) -> Path:
        path = self.folder / "models" / f"{architecture}{'_supervised' * supervised}_{pileup}.safetensors"
        if not path.exists():
            click.echo(f"Training {path.stem}")
            options: dict[str, Any] = {"validation": self.sample("validation", pileup), "progress": False}
            epochs = 1 if self.quick else EPOCHS
            pu.train(
                self.sample("train", pileup),
                path,
                architecture=architecture,
                supervised=supervised,
                epochs=epochs,
                **options,
            )
        return path

    def tuned(self, workers: int) -> dict[str, Any]:
        """What is chosen on the validation events: PUPPI's settings, and each hybrid's β."""
        files = {process: self.sample("validation", 80, process) for process in ("znunu", "hbb")}
        options: dict[str, Any] = {"workers": workers, "progress": False}
        best = pu.tune_puppi(files["hbb"], **options).best | {
            "met": pu.tune_puppi(files["znunu"], radius=None, **options).best["met"]
        }
        hybrids = {
            "slides_supervised": ("slides", True),
            "slides": ("slides", False),
            "graphsage": ("graphsage", False),
        }
        return {
            "puppi": {name: settings_of(puppi) for name, puppi in best.items()},
            "beta": {
                name: pu.tune_hybrid(list(files.values()), pu.GNN(self.model(*model)), **options).beta
                for name, model in hybrids.items()
            },
        }

    def methods(self, tuned: dict[str, Any]) -> dict[str, Any]:
        def gnn(architecture: str, supervised: bool = False) -> pu.GNN:
            return pu.GNN(self.model(architecture, supervised))

        beta, puppi = tuned["beta"], pu.Puppi()
        return {
            "Paper": gnn("paper"),
            "Paper, supervised": gnn("paper", True),
            "Gated, supervised, hybrid": pu.Hybrid(gnn("slides", True), puppi, beta["slides_supervised"]),
            "Gated, hybrid": pu.Hybrid(gnn("slides"), puppi, beta["slides"]),
            "Gated": gnn("slides"),
            "GraphSage, supervised": gnn("graphsage", True),
            "GraphSage, hybrid": pu.Hybrid(gnn("graphsage"), puppi, beta["graphsage"]),
            "GraphSage": gnn("graphsage"),
            "PUPPI, CMS tune": puppi,
            "PUPPI, no cuts": pu.Puppi(cuts=False),
            "PUPPI, equation 2": pu.Puppi.paper(),
            "CHS": pu.CHS(),
            "SoftKiller": pu.SoftKiller(),
            "Constituent subtraction": pu.ConstituentSubtraction(),
            **{f"tuned for {name}": pu.Puppi(**settings) for name, settings in tuned["puppi"].items()},
        }


def model_scores(results: pu.Results) -> dict[str, dict[str, float]]:
    """Jets from H(bb); MET and AUC from Z(νν); and the three tuned PUPPIs as one row."""
    of_z, of_h = results.scores("Z(νν)"), results.scores("H(bb)")
    scores = {name: of_z[name] | {k: v for k, v in of_h[name].items() if k.startswith("jet")} for name in of_z}
    tuned = {name.removeprefix("tuned for "): scores.pop(name) for name in of_z if name.startswith("tuned for ")}
    best = {key: value for name, found in tuned.items() for key, value in found.items() if key.startswith(name)}
    return scores | {"PUPPI, best-tuned": best}


def save(path: Path, *panels: Callable[[Any], Any]) -> None:
    with pu.plots.style():
        rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
        figure = Figure((6.4 * columns, 4.8 * rows), layout="constrained")
        for number, draw in enumerate(panels, 1):
            draw(figure.add_subplot(rows, columns, number))
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, dpi=100)


def display(study: Study, methods: dict[str, Any]) -> None:
    """The paper's figure 6."""
    event = pu.read(study.sample("test", 80), 0, 1)

    def panel(title: str, weights: Any) -> Callable[[Any], Any]:
        return lambda ax: (pu.plots.event_display(event, weights, ax), ax.set_title(title, loc="left"))

    panels = [panel("truth", None), *(panel(name, method(event)) for name, method in methods.items())]
    save(study.folder / "figures/event_display.png", *panels)


@click.command(help=__doc__)
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/paper", show_default=True)
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True)
@click.option("--quick", is_flag=True, help="A handful of events: it checks the steps, and the figures mean nothing.")
@click.option("--bundle", is_flag=True, help='Make the trained network the package\'s GNN("paper").')
def main(output: Path, workers: int, quick: bool, bundle: bool) -> None:
    output = output / "quick" if quick else output
    study = Study(output, Cache(output / "samples", "paper", 300 if quick else 20_000), quick)

    def simulate(split: str) -> None:
        for pileup in SIZES:
            study.sample(split, pileup)
        if split != "train":
            study.sample(split, 80, "hbb")

    in_parallel(simulate, [(split,) for split in SPLITS], workers)
    in_parallel(study.model, TRAININGS, workers)
    tuned = remembered(output / "tuned.json", lambda: study.tuned(workers))
    if bundle and not quick:
        shutil.copyfile(study.model("paper"), BUNDLED / "paper.safetensors")

    options: dict[str, Any] = {"per_particle": True, "workers": workers, "progress": False}
    by_pileup = {f"pileup {pileup}": [study.sample("test", pileup)] for pileup in SIZES}
    at_80 = {"Z(νν)": by_pileup["pileup 80"], "H(bb)": [study.sample("test", 80, "hbb")]}
    methods = study.methods(tuned)
    shown = {"gnn": methods["Paper"], "supervised": methods["Paper, supervised"], "puppi": pu.Puppi()}
    models = {
        path.stem: pu.GNN(path) for path in (study.model(*training) for training in TRAININGS if training[0] == "paper")
    }
    pu.run(at_80, output / "paper", shown | {"puppi, no cuts": pu.Puppi(cuts=False)}, **options)
    options["report"] = False
    transfer = pu.run(
        by_pileup, output / "transfer", models | {"puppi_no_cuts": pu.Puppi(cuts=False), "puppi": pu.Puppi()}, **options
    )
    compared = pu.run(at_80, output / "models_compared", methods, **options)

    display(study, shown)
    response = transfer.output["met_response_vs_vertices"]
    lines = ["puppi", *(f"paper_{pileup}" for pileup in published.PILEUPS)]
    save(output / "figures/met_resolution_vs_pileup.png", lambda ax: pu.plots.resolution(response, ax, methods=lines))
    sections = {
        "Particles in an event": tables.particles({pileup: study.sample("test", pileup) for pileup in SIZES}),
        "AUC, trained × tested": tables.transfer(transfer),
        "Models at pileup 80": tables.models(model_scores(compared)),
        "Gains in resolution": tables.gains(compared),
        "Chosen on the validation events": json.dumps(tuned) + "\n",
    }
    text = "\n".join(f"## {title}\n\n{content}" for title, content in sections.items())
    (output / "tables.md").write_text(text, "utf-8")
    click.echo(
        f"{text}\nTables: {output / 'tables.md'}\nFigures: {output / 'paper/report.html'} and {output / 'figures'}"
    )


if __name__ == "__main__":
    main()
