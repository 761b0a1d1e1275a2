"""The embedding test on a MiniAOD without zero-bias events: its events without a jet stand in for them.

python -m workflows.embedding miniaod.root [--model mine.safetensors] [--entries even]
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

import coffea_pu as pu
from coffea_pu.physics.mixing import Mixed, mix
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.tables import Field
from coffea_pu.scoring.validation.reference import JET_PT, Reference
from coffea_pu.scoring.validation.rows import joined
from workflows.real_events import Contest, Measured, Target, jet_fields, judged_table

ADDED = 4
DRAWS = 4
MUON_PT = 15.0  # GeV
Z_SPREAD = 6.0  # cm
WIDE_EDGES = (30.0, 60.0, 100.0)  # GeV
_BATCH = 100  # events, whose arrays are small enough to reuse their memory
ENTRIES = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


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


def overlaid(signal: pu.Events, pool: pu.Events, seed: int) -> Mixed:
    """Each signal event under four of the pool."""
    rng = np.random.default_rng(seed)
    added = pool[np.concatenate([rng.choice(len(pool), ADDED, replace=False) for _ in range(len(signal))])]
    return mix(signal, added, np.full(len(signal), ADDED), rng, Z_SPREAD)


def pooled(size: int, draws: int) -> Resamples:
    """For the joined draws of so many signal events. A signal event is resampled with all its draws."""
    return Resamples.of(np.ones(size), least=1)[np.tile(np.arange(size), draws)]


def table(contest: Contest, signal: pu.Events, pool: pu.Events, draws: int = DRAWS) -> str:
    """Against the signal events' own CHS jets and recoil. Fakes are the mean of a draw."""
    batches = [signal[start : start + _BATCH] for start in range(0, len(signal), _BATCH)]
    targets = [Target.of(batch.flat, batch.flat_weights(pu.CHS()(batch))) for batch in batches]
    tasks = enumerate(zip(batches * draws, targets * draws, strict=True))
    measured = joined([Measured.of(contest, overlaid(batch, pool, seed).events, to) for seed, (batch, to) in tasks])
    found = measured.scores(pooled(len(signal), draws), True, WIDE_EDGES, per=len(signal))
    vertices = signal.n_vertices.mean() + ADDED * pool.n_vertices.mean()
    title = f"Embedding: {len(signal)} events, {draws} draws, {vertices:.0f} vertices"
    fields = [Field("Recoil error, GeV", "recoil", digits=1), *jet_fields(WIDE_EDGES)]
    return judged_table(title, found, contest.judged, fields)


def report(path: Path, entries: str, methods: Mapping[str, Any]) -> str:
    return table(Contest(methods), *signal_and_pool(pu.read(path)[ENTRIES[entries]]))


@click.command(help=__doc__)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["default"], help="Repeat for several; the first is judged.")
@click.option("--entries", type=click.Choice(list(ENTRIES)), default="all", show_default=True)
def main(path: Path, models: tuple[str, ...], entries: str) -> None:
    try:
        click.echo(report(path, entries, {model: pu.GNN(model) for model in models}))
    except pu.UserError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
