"""The embedding test on a MiniAOD without zero-bias events: its events without a jet stand in for them.

python -m workflows.embedding miniaod.root [--model mine.safetensors] [--entries even]
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

import coffea_pu as pu
from coffea_pu.methods.calling import apply
from coffea_pu.physics.mixing import mix
from coffea_pu.scoring.validation.reference import JET_PT, Reference
from workflows.real_events import compare, scores

ADDED, MUON_PT, Z_SPREAD = 4, 15.0, 6.0
RIVAL = "PUPPI"


def _chs(events: pu.Events) -> Reference:
    return Reference.of(events.flat, events.flat_weights(pu.CHS()(events)))


def signal_and_pool(events: pu.Events) -> tuple[pu.Events, pu.Events]:
    """Less their hard muons: the events with a jet, and those without."""
    if "vertex" not in events.flat.further:
        raise pu.UserError("The embedding test needs MiniAOD")
    events = events.without((np.abs(events.flat.pdg_id) == 13) & (events.flat.pt > MUON_PT))
    jets = _chs(events).jets
    has_jet = np.bincount(jets.event[jets.pt > JET_PT], minlength=len(events)) > 0
    if (~has_jet).sum() < ADDED or not has_jet.any():
        raise pu.UserError(f"Too few events to embed: {has_jet.sum()} with a jet, and {(~has_jet).sum()} without")
    return events[has_jet], events[~has_jet]


def embed(events: pu.Events, seed: int = 0) -> tuple[pu.Events, Reference]:
    """The events with a jet, each under four of those without; and their own CHS jets and recoil from before."""
    (signal, pool), rng = signal_and_pool(events), np.random.default_rng(seed)
    added = pool[np.concatenate([rng.choice(len(pool), ADDED, replace=False) for _ in range(len(signal))])]
    return mix(signal, added, np.full(len(signal), ADDED), rng, Z_SPREAD).events, _chs(signal)


def report(path: Path, entries: str, methods: Mapping[str, Any]) -> str:
    events, reference = embed(
        pu.read(path)[{"even": slice(0, None, 2), "odd": slice(1, None, 2)}.get(entries, slice(None))]
    )
    rivals: dict[str, Any] = {
        RIVAL: pu.Puppi(),
        "PUPPI, its jet tune for the recoil too": lambda events: pu.Puppi()(events),
        "PUPPI, tune v11": pu.Puppi.cms_v11(),
    }
    title = f"{len(events)} signal events, {events.n_vertices.mean():.0f} vertices"
    weights = {name: apply(name, method, events, str(path)) for name, method in (rivals | dict(methods)).items()}
    return compare(title, scores(weights, events, reference, rescaled=True), RIVAL, "Recoil")


@click.command(help=__doc__)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["default"], help="Repeat for several.")
@click.option("--entries", type=click.Choice(["all", "even", "odd"]), default="all", show_default=True)
def main(path: Path, models: tuple[str, ...], entries: str) -> None:
    try:
        click.echo(report(path, entries, {model: pu.GNN(model) for model in models}))
    except pu.UserError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
