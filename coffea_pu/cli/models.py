"""The commands that make samples and models."""

from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu.cli import options


@click.command()
@options.files
@options.output("The model file, such as mine.safetensors.")
@click.option("--architecture", help="default, paper, slides or graphsage. [default: default, or that of --start-from]")
@click.option("--balance", is_flag=True, help="Also learn from momentum balance, in the Z(μμ) and dijet events found.")
@click.option("--supervised", is_flag=True, help="Learn from the generator's truth instead of from the tracks.")
@click.option("--start-from", help="A bundled model's name, or a model file, to go on from.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed and files give the same model.")
@click.option("--epochs", type=click.IntRange(1), help="Passes over the events. [default: 8, more for few events]")
@click.option("--validation", multiple=True, help="Files to validate on. [default: a tenth of the events]")
@options.selection
@click.option("--golden-json", type=click.Path(path_type=Path), help="Keep only these runs and luminosity blocks.")
@click.option("--device", default="cpu", help="cpu, cuda or auto. Only cpu repeats exactly.")
@options.overwrite
@options.quiet
def train(files: tuple[str, ...], output: Path, validation: tuple[str, ...], **rest: Any) -> None:
    """Train a network on your own events, without truth unless told."""
    from coffea_pu.training.validation import describe

    click.echo(describe(pu.train(files, output, validation=validation or None, **rest).about["training"]))
    click.echo(f"Model: {output}")


@click.command()
@options.output("The ROOT file.")
@click.option("--process", default="znunu", help="znunu, hbb, zmumu, dijet, wlnu, ttbar, vbf, and others.")
@click.option("-n", "--events", type=click.IntRange(1), default=1000)
@click.option("--pileup", type=click.FloatRange(0), default=80.0, help="The mean number of pileup collisions.")
@click.option("--seed", default=1, help="Samples with different seeds share no collision.")
@click.option("--tune", default="4c", help="Pythia's tune: 4c or monash.")
@click.option("--pool-size", type=click.IntRange(1), help="Pileup collisions to draw from. [default: up to 20000]")
@options.overwrite
@options.quiet
def simulate(**settings: Any) -> None:
    """Simulate a particle-level sample with Pythia 8."""
    click.echo(f"Wrote {pu.simulate(**settings)}")
