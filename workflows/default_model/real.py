"""The default model on CMS's fully simulated events, and with lone particles put into real ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

import coffea_pu as pu
from coffea_pu.methods.calling import apply
from coffea_pu.record.particles import Array
from coffea_pu.scoring.validation.reference import Reference
from workflows import real_events
from workflows.markdown import table

LONE = {  # pT, the range of |η|, charge and pdgId
    "Neutral hadron, 200 GeV": (200, (0, 2.5), 0, 130),
    "Photon, 40 GeV": (40, (0, 2.5), 0, 22),
    "Loose muon, 50 GeV": (50, (0, 2.4), -1, 13),
    "Forward deposit, 150 GeV": (150, (3, 4.5), 0, 1),
}
_STORED = "CMS's stored PUPPI"
_FIELDS = ("pt", "eta", "phi", "mass", "charge", "pdgId", "label", "dz")


@dataclass(frozen=True)
class _Recomputed:
    """Today's PUPPI. On stock PFNano, `Puppi` would take the file's older verdict on the loose tracks."""

    puppi: pu.Puppi

    def met_tune(self, events: pu.Events) -> _Recomputed:
        return _Recomputed(self.puppi.met_tune(events))

    def __call__(self, events: pu.Events) -> ak.Array:
        further = {name: values for name, values in events.flat.further.items() if name != "puppiWeight"}
        return self.puppi(replace(events, flat=replace(events.flat, further=further)))


def full_simulation(paths: Sequence[Path], methods: Mapping[str, Any], rival: str = _STORED) -> str:
    chunks = [pu.read(path) for path in paths]
    truth = pu.from_arrays(ak.with_field(ak.concatenate([events.truth for events in chunks]), pu.LV, "label"))
    methods = {_STORED: pu.StoredPuppi(), "PUPPI v15, recomputed": _Recomputed(pu.Puppi()), **methods}
    # Each method runs on each file's own record, and the weights are then joined.
    names = ("pt", "eta", "phi", "mass", "charge", "label")
    joined = pu.from_arrays(ak.concatenate([ak.zip({name: each.particles[name] for name in names}) for each in chunks]))
    weights = {
        name: map(np.concatenate, zip(*(apply(name, method, each, "") for each in chunks), strict=True))
        for name, method in methods.items()
    }
    found = real_events.scores(weights, joined, Reference.of(truth.flat), rescaled=False)
    return real_events.compare(", ".join(path.name for path in paths), found, rival, "MET")


def weight_of_one_more(
    method: Any, events: pu.Events, pt: float, abs_eta: tuple[float, float], charge: int, pdg_id: int
) -> Array:
    """The weight of an unlabelled particle that is put into each event, in a random direction."""
    rng, size = np.random.default_rng(0), len(events)
    values: dict[str, Any] = {
        "pt": pt,
        "eta": rng.uniform(*abs_eta, size) * rng.choice([-1, 1], size),
        "mass": 0,
        "charge": charge,
    }
    values |= {"phi": rng.uniform(-np.pi, np.pi, size), "pdgId": pdg_id, "label": pu.UNLABELLED}
    values["dz"] = rng.normal(0, 0.1, size) if charge else np.nan
    particles = {
        name: ak.concatenate([np.broadcast_to(values[name], size)[:, None], events.particles[name]], axis=1)
        for name in _FIELDS
        if name in events.particles.fields
    }
    return method(pu.from_arrays(ak.zip(particles), n_vertices=events.n_vertices))[:, 0].to_numpy()


def lone_particles(method: Any, samples: Mapping[str, pu.Events]) -> str:
    def kept(events: pu.Events, particle: Any) -> str:
        return f"{np.mean(weight_of_one_more(method, events, *particle) >= 0.9):.1%}"

    rows = ([name, *(kept(events, particle) for events in samples.values())] for name, particle in LONE.items())
    return table(["Share that keeps 90% of its pT", *samples], rows)
