"""The embedding test: lay other real events on a real event, and see how far its jets and recoil move.

python -m workflows.embedding miniaod.root [--model mine.safetensors] [--entries even]
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

import coffea_pu as pu
from coffea_pu.columns import VERSION_1_LABEL
from coffea_pu.formats import cms
from coffea_pu.methods.calling import apply
from coffea_pu.particles import Particles, wrap_phi
from workflows.real_events import JET_PT, Reference, compare, scores

ADDED, MUON_PT, Z_SPREAD = 4, 15.0, 6.0
RIVAL = "PUPPI"


def _without_muons(events: pu.Events) -> pu.Events:
    kept = ~((np.abs(events.flat.pdg_id) == 13) & (events.flat.pt > MUON_PT))
    return replace(events, flat=events.flat.where(kept), label=events.label[kept])


def _as_pileup(events: pu.Events, rng: np.random.Generator) -> pu.Events:
    """Each event turned in φ and moved in z, with none of its vertices leading any more."""
    flat, known = events.flat, events.flat.further
    flat = flat.with_columns(
        phi=wrap_phi(flat.phi + flat.spread(rng.uniform(0, 2 * np.pi, len(flat)))).astype(np.float32),
        dz=known["dz"] + flat.spread(rng.normal(0, Z_SPREAD, len(flat))).astype(np.float32),
        fromPV=np.array([0, 1, 1, 0, -1], np.int16)[known["fromPV"]],
        vertex=np.where(known["vertex"] < 0, known["vertex"], known["vertex"] + 1000),
    )
    label = np.where(events.label == pu.LV, np.int8(pu.PU), events.label)
    return replace(events, flat=flat.with_columns(**{VERSION_1_LABEL: cms.version_1_labels(flat)}), label=label)


def embed(events: pu.Events, seed: int = 0) -> tuple[pu.Events, Reference]:
    """The events with a jet, each under four of those without; and their own CHS jets and recoil from before."""
    if "vertex" not in events.flat.further:
        raise pu.UserError("The embedding test needs MiniAOD")
    events, rng = _without_muons(events), np.random.default_rng(seed)
    jets = Reference.of(events.flat, events.flat_weights(pu.CHS()(events))).jets
    has_jet = np.bincount(jets.event[jets.pt > JET_PT], minlength=len(events)) > 0
    signal, pool = events[has_jet], events[~has_jet]
    if len(pool) < ADDED or not len(signal):
        raise pu.UserError(f"Too few events to embed: {len(signal)} with a jet, and {len(pool)} without")
    added = _as_pileup(
        pool[np.concatenate([rng.choice(len(pool), ADDED, replace=False) for _ in range(len(signal))])], rng
    )

    order = np.argsort(np.concatenate([signal.flat.event, added.flat.event // ADDED]), kind="stable")
    columns = {
        name: np.concatenate([values, added.flat.columns[name]])[order]
        for name, values in signal.flat.columns.items()
        if not name.startswith("puppiWeight")  # they know nothing of what was added
    }
    mixed = replace(
        signal,
        flat=Particles.of(columns, signal.flat.offsets + added.flat.offsets[::ADDED]),
        label=np.concatenate([signal.label, added.label])[order],
        n_vertices=signal.n_vertices + added.n_vertices.reshape(-1, ADDED).sum(axis=1),
        load_hard_fraction=lambda: None,
    )
    return mixed, Reference.of(signal.flat, signal.flat_weights(pu.CHS()(signal)))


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
