"""The commands that make samples and models, and judge models."""

import logging
from pathlib import Path
from typing import Any

import click

import coffea_pu as pu
from coffea_pu.cli import options
from coffea_pu.cli.account import print_account

Names = tuple[str, ...]
_pileup = click.option(
    "--pileup", multiple=True, metavar="FILES", help="Pileup-only events, such as zero bias. Repeat, or quote a glob."
)
_max_events = click.option(
    "--max-events", type=click.IntRange(1), help="The most selected events, from across the files."
)


@click.command()
@options.files
@options.output("The model file, such as mine.safetensors.")
@click.option(
    "--architecture",
    help="default, paper, slides, graphsage, or one of --import. [default: default, or that of --start-from]",
)
@_pileup
@click.option(
    "--balance/--no-balance",
    default=None,
    help="Learn from momentum balance too. [default: where it helps, given 20 Z(μμ) or dijet events]",
)
@click.option("--supervised", is_flag=True, help="Learn from the generator's truth instead of from the tracks.")
@click.option("--start-from", help="A bundled model's name, or a model file, to go on from.")
@click.option("--met-only", is_flag=True, help="Tune the weights for MET on Z(μμ) events, and keep those for jets.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed and files give the same model.")
@click.option("--epochs", type=click.IntRange(1), help="Passes over the events. [default: by the number of events]")
@click.option("--learning-rate", type=float, help="The highest rate of Adam. [default: that of the objective's recipe]")
@click.option("--validation", multiple=True, help="Files to validate on. [default: some of the events]")
@_max_events
@click.option("--device", default="cpu", help="cpu, cuda or auto. Only cpu repeats exactly.")
@options.overwrite
@options.reading
def train(files: Names, output: Path, pileup: Names, validation: Names, **rest: Any) -> None:
    """Train a network on your own events, without truth unless told."""
    from coffea_pu.training.validation import describe

    log = logging.getLogger("coffea_pu.training.loop")
    log.disabled = True  # the description says it all
    try:
        gnn = pu.train(files, output, pileup=pileup or None, validation=validation or None, **rest)
    finally:
        log.disabled = False
    click.echo(describe(gnn.about["training"]))
    print_account(gnn.about["training"], "The model's `about`")
    click.echo(f"Model: {output}")


@click.command()
@options.files
@options.output("The folder for the report.")
@options.method("gnn", "puppi")
@options.models
@_pileup
@_max_events
@options.reading
def validate(files: Names, output: Path, names: Names, model: Names, device: str, pileup: Names, **rest: Any) -> None:
    """Compare methods without truth: Z recoil, W mass, MET, jets, dijet balance and embedding."""
    from coffea_pu.methods.names import named_methods

    found = pu.validate(files, output, named_methods(names, model, device), pileup=pileup or None, **rest)
    click.echo(f"{found}\n")
    print_account(found.account)
    click.echo(f"Report: {output / 'report.html'}, and report.pdf")


@click.command()
@options.output("The ROOT file.")
@click.option("--process", default="znunu", help="znunu, hbb, zmumu, dijet, wlnu, ttbar, vbf, pileup, and others.")
@click.option("-n", "--events", type=click.IntRange(1), default=1000)
@click.option("--pileup", type=click.FloatRange(0), default=80.0, help="The mean number of pileup collisions.")
@click.option("--detector", help="A fast one: cms, delphes-cms, delphes-atlas or phase2. [default: particle level]")
@click.option("--seed", default=1, help="Samples with different seeds share no collision.")
@click.option("--tune", default="4c", help="Pythia's tune: 4c or monash.")
@click.option("--pool-size", type=click.IntRange(1), help="Pileup collisions to draw from. [default: up to 20000]")
@options.overwrite
@options.quiet
def simulate(**settings: Any) -> None:
    """Simulate a sample with Pythia 8."""
    click.echo(f"Wrote {pu.simulate(**settings)}")
