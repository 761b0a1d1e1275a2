"""The event record from a user's own awkward arrays."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from coffea_pu.errors import InputError
from coffea_pu.formats import bad_candidates
from coffea_pu.record.columns import CORE
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import NEUTRAL_HADRON, Array, Particles


def from_arrays(
    particles: ak.Array,
    *,
    truth: ak.Array | None = None,
    n_vertices: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    tracker_eta: ArrayLike | None = None,
    max_eta: ArrayLike | None = None,
    is_data: bool | None = None,
) -> Events:
    """Build the event record from one list of particles an event.

    Args:
        particles: Has the fields `pt`, `eta`, `phi`, `charge` and `label` (`PU` or `LV` for a track that was used in
            a vertex's fit, and otherwise `UNLABELLED`); optionally `mass`, `pdgId`, `dz` (cm from the leading vertex,
            NaN where not measured) and the truth `hardFraction`. Every further field is kept. The methods take
            those that the readers give, such as `fromPV` and `puppiWeight`, to mean what they mean there.
        truth: The generator particles of the leading vertex, with `pt`, `eta`, `phi` and optionally `mass`, `pdgId`.
        n_vertices: The reconstructed vertices; by default estimated from the pileup tracks.
        weight: The event weight; by default 1.
        tracker_eta: Where the tracker ends in |η|; by default found from the tracks.
        max_eta: Where the acceptance ends in |η|; by default 5. These four are one number, or one an event.
        is_data: Whether these are collision data, which a calibration's residual correction needs to know. By default
            events with `truth` are simulation, and of others it is not known.

    Example:
        >>> fields = {"pt": [[9.0]], "eta": [[0.0]], "phi": [[1.0]], "charge": [[1]], "label": [[pu.LV]]}
        >>> pu.from_arrays(ak.zip(fields | {"time": [[0.25]]})).particles.time.to_list()
        [[0.25]]
    """
    flat = _particles(particles, "particles", ("charge", "label"))
    bad_candidates.check("particles", np.flatnonzero(flat.n_bad).tolist(), len(flat))
    label = _column(particles, "label")
    further = [name for name in particles.fields if name not in (*CORE, "hardFraction") and _fits(particles, name)]
    flat = flat.with_columns(**{name: _further(particles, name) for name in further})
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
        is_data=False if is_data is None and truth is not None else is_data,
        load_truth=lambda: generated,
        load_hard_fraction=lambda: hard_fraction,
    )


def _column(array: ak.Array, field: str) -> Array:
    return ak.flatten(array[field]).to_numpy()


def _fits(particles: ak.Array, name: str) -> bool:
    """False for another collection in the same record, such as jets."""
    return particles[name].ndim == 1 or ak.array_equal(ak.num(particles[name]), ak.num(particles["pt"]))


def _further(particles: ak.Array, name: str) -> Any:
    """Numbers as numpy, with NaN for None; anything else as it is. One value an event goes to each particle."""
    values = ak.flatten(ak.zip([particles["pt"], particles[name]], depth_limit=2))["1"]
    if values.layout.is_option and isinstance(values.type.content.content, ak.types.NumpyType):
        values = ak.fill_none(values, np.nan) if ak.any(ak.is_none(values)) else ak.drop_none(values)
    return values.to_numpy() if isinstance(values.type.content, ak.types.NumpyType) else values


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
