"""The event record from a user's own awkward arrays."""

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from coffea_pu.errors import InputError
from coffea_pu.events import NEUTRAL_HADRON, Array, Events, Particles
from coffea_pu.labels import LV, PU, UNLABELLED


def from_arrays(
    particles: ak.Array,
    *,
    truth: ak.Array | None = None,
    n_vertices: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    tracker_eta: ArrayLike | None = None,
    max_eta: ArrayLike | None = None,
) -> Events:
    """Build the event record from one list of particles an event.

    `particles` has the fields `pt`, `eta`, `phi`, `charge` and `label` (0 for a pileup track, 1 for a track of the
    leading vertex, 2 for any other particle), and optionally `mass`, `pdgId` and `hardFraction`. `truth` has the
    same kinematic fields. The other arguments are one number, or one an event.
    """
    flat = _particles(particles, "particles", ("charge", "label"))
    label = _column(particles, "label")
    if not np.isin(label[flat.charge != 0], (PU, LV, UNLABELLED)).all():
        raise InputError("particles: a track's label must be 0 (pileup), 1 (leading vertex) or 2 (unknown)")
    generated = None if truth is None else _particles(truth, "truth", ())
    if generated is not None and len(generated) != len(flat):
        raise InputError(f"truth has {len(generated)} events, but particles has {len(flat)}")
    known = "hardFraction" in particles.fields
    hard_fraction = _column(particles, "hardFraction").astype(np.float32) if known else None
    return Events.assemble(
        flat,
        label,
        "the label field",
        n_vertices=n_vertices,
        weight=weight,
        tracker_eta=tracker_eta,
        max_eta=max_eta,
        load_truth=lambda: generated,
        load_hard_fraction=lambda: hard_fraction,
    )


def _column(array: ak.Array, field: str) -> Array:
    return ak.flatten(array[field]).to_numpy()


def _particles(array: ak.Array, name: str, also_needed: tuple[str, ...]) -> Particles:
    missing = [field for field in ("pt", "eta", "phi", *also_needed) if field not in array.fields]
    if missing or array["pt"].ndim != 2:
        raise InputError(f"{name}: expected one list an event, with the fields pt, eta, phi, {', '.join(also_needed)}")
    flat = {field: _column(array, field) for field in ("pt", "eta", "phi")}
    for field, default in (("mass", 0), ("charge", 0), ("pdgId", NEUTRAL_HADRON)):
        flat[field] = _column(array, field) if field in array.fields else np.full(len(flat["pt"]), default)
    return Particles.checked(flat, ak.num(array["pt"]).to_numpy(), lambda event: f"{name}, event {event}")


def no_events() -> Events:
    """A chunk of no events."""
    none = ak.unflatten(np.empty(0, np.float32), np.empty(0, np.int64))
    return from_arrays(ak.zip(dict.fromkeys(("pt", "eta", "phi", "charge", "label"), none)))
