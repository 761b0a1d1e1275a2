"""Writing simulated samples. `nanoaod` reads them back."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pu.formats.nanoaod import SAMPLE_PARTONS, SAMPLE_VERSION
from coffea_pu.record.events import FAST_DETECTOR, Events
from coffea_pu.record.labels import PU
from coffea_pu.record.particles import OUTGOING, Array, Particles
from coffea_pu.storage import atomic

BASKET_EVENTS = 500


def write_sample(path: str | Path, chunks: Iterable[tuple[Events, Array]]) -> None:
    """Write chunks of (events with truth, number of pileup collisions) as a TTree, one basket a chunk."""
    with atomic(path) as scratch, uproot.recreate(scratch, compression=uproot.ZSTD(1)) as file:
        tree, written = None, 0
        for events, n_pileup in chunks:
            branches = _branches(events, n_pileup, written)
            if tree is None:
                tree = file.mktree("Events", {name: ak.type(values).content for name, values in branches.items()})
            tree.extend(branches)
            written += len(events)


def _collection(particles: Particles, **extra: Array) -> ak.Array:
    charge = particles.charge.astype(np.int32)
    return ak.without_parameters(ak.Array(replace(particles, further={}).vectors(charge=charge, **extra).layout))


def _candidates(events: Events) -> ak.Array:
    if events.kind == FAST_DETECTOR:
        further = {"d0" if name == "dxy" else name: values for name, values in events.flat.further.items()}
        return _collection(events.flat, label=events.label, **further)
    assert events.hard_fraction is not None
    from_pv = np.where(events.label == PU, 0, 3).astype(np.int32)
    return _collection(events.flat, fromPV=from_pv, hardFraction=events.hard_fraction)


def _partons(events: Events) -> dict[str, ak.Array]:
    if (partons := events.load_partons()) is None:
        return {}
    return {SAMPLE_PARTONS: _collection(partons, status=np.full(len(partons.pt), OUTGOING, np.int32))}


def _branches(events: Events, n_pileup: Array, first_event: int) -> dict[str, Any]:
    assert events.flat_truth is not None
    count = len(events)
    return {
        "run": np.ones(count, np.uint32),
        "luminosityBlock": np.ones(count, np.uint32),
        "event": np.arange(first_event + 1, first_event + count + 1, dtype=np.uint64),
        "PFCands": _candidates(events),
        "GenCands": _collection(events.flat_truth),
        **_partons(events),
        **{f"PV_{axis}": np.zeros(count, np.float32) for axis in "xyz"},  # coffea's schema needs them
        "PV_npvsGood": events.n_vertices.astype(np.int32),
        "Pileup_nPU": n_pileup.astype(np.int32),
        "Sample_version": np.full(count, SAMPLE_VERSION, np.int32),
        "Sample_trackerEta": events.tracker_eta.astype(np.float32),
        "Sample_maxEta": events.max_eta.astype(np.float32),
    }
