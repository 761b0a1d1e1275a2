"""Train the default model from two seeds, and print the tables of its model card. Finished steps are skipped.

With --architecture, pretrain that one on the same events instead, and set it against the bundled default.
"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu import user_modules
from coffea_pu.cli import options
from coffea_pu.jobs.folder import digest
from coffea_pu.nn import architectures
from coffea_pu.nn.model_file import BUNDLED, Model
from workflows.collisions import in_parallel
from workflows.default_model import pretrain, real
from workflows.default_model.samples import CMS, CONDITIONS, Samples
from workflows.default_model.study import Study, W
from workflows.delphes.simulate import Delphes

DEFAULT = "Default"


def _trained(path: Path, train: Callable[[], Model]) -> pu.GNN:
    if not path.exists():
        train().save(path)
    return pu.GNN(path)


def default(folder: Path, seed: int) -> pu.GNN:
    collisions = folder / "pretraining"
    for_jets = partial(_trained, folder / f"jets_{seed}.safetensors", partial(pretrain.for_jets, collisions, seed))
    return _trained(folder / f"default_{seed}.safetensors", lambda: pretrain.for_met(collisions, for_jets().stored))


def own(folder: Path, architecture: str, steps: int, learning_rate: float) -> pu.GNN:
    """Its file is named by all that decides it, so a network that you have edited is trained again."""
    settings = digest([architectures.named(architecture), repr(user_modules.LOADED), steps, learning_rate])
    train = partial(pretrain.from_scratch, folder / "pretraining", architecture, steps, learning_rate)
    return _trained(folder / f"{architecture}_{settings[:8]}.safetensors", train)


def _call(step: Callable[[], Any]) -> None:
    step()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, path_type=Path), help="Delphes' folder.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder of real input files.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/default_model")
@click.option("--workers", type=click.IntRange(1), default=2)
@click.option("--bundle", is_flag=True, help="Make the network of the first seed the package's GNN().")
@options.imports
@click.option("--architecture", help="One that --import registers.")
@click.option("--steps", type=click.IntRange(1), default=pretrain.ALL_STEPS, help="For --architecture.")
@click.option("--learning-rate", default=0.005, help="For --architecture.")
def main(
    home: Path, data: Path | None, output: Path, workers: int, bundle: bool, architecture: str | None, **recipe: Any
) -> None:
    if bundle and architecture:
        raise click.UsageError("--bundle is only for the default")
    study = Study(output, Samples(output, Delphes(home)))
    models = {DEFAULT: partial(default, output, 0), real.RELEASED: partial(pu.GNN, pretrain.START)}
    models["Second seed"] = partial(default, output, 1)
    if architecture:
        models = {architecture: partial(own, output, architecture, **recipe), DEFAULT: partial(pu.GNN)}
    # What several steps share is made first, so that no two workers make it at once.
    in_parallel(
        _call, [(partial(pretrain.supply, output / "pretraining", 1),), (partial(study.best_tuned, CMS),)], workers
    )
    steps = [*models.values(), *(partial(study.best_tuned, name) for name in (*CONDITIONS, W))]
    in_parallel(_call, [(step,) for step in steps], workers)
    if bundle:
        shutil.copyfile(output / "default_0.safetensors", BUNDLED / "default.safetensors")
    text = study.tables({name: model() for name, model in models.items()}, data, workers)
    (output / f"{architecture or 'default'}.md").write_text(text, "utf-8")
    click.echo(text)


if __name__ == "__main__":
    main()
