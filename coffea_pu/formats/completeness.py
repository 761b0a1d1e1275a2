"""Telling the files that hold only a part of each event, on which any method would be wrong in silence.

A chunk can raise the suspicion, but the verdict is the file's, from events spread over all of it. So a few odd
events, or a chunk of them, still run, and a sound file costs no further reading.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from coffea_pu.errors import InputError, RefusedFile
from coffea_pu.formats.protocol import Format
from coffea_pu.io.branches import Columns, TreeColumns
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU
from coffea_pu.record.particles import Array, Particles, is_lepton

Signs = dict[str, tuple[Array, Array]]
"""By fault: the events that could show it, and those that do."""

_GLANCE = 32  # events of a chunk
_BLOCKS, _BLOCK_EVENTS = 12, 10
_SHARE, _LEAST_EVENTS = 0.75, 3
_MANY_VERTICES = 5
_SOFT_PT = 2.0  # GeV: a harder cut than this leaves too little pileup to judge by
_CELLS, _CENTRAL = (6, 8), 2.4
_NO_HADRONS = "the generator particles lack the ordinary hadrons, so nothing is scored against them"


def checked(events: Events, columns: Columns, form: Format) -> Events:
    """The events, unless their file lacks a part of each; without truth, if it lacks a part of that."""
    if fault := _verdict(_of_particles, events, columns, form, False):
        raise RefusedFile(f"{columns.source}: it {fault}, but pileup weights need the whole event. {form.whole_event}")

    def truth() -> Particles | str | None:
        if events.flat_truth is not None and (fault := _verdict(_of_truth, events, columns, form, True)):
            return f"{fault}. {form.whole_truth}"
        return events.why_no_truth or events.flat_truth

    def hard_fraction() -> Array | None:
        return None if events.hard_fraction is None or judged.why_no_truth else events.hard_fraction

    judged = replace(events, load_truth=truth, load_hard_fraction=hard_fraction)
    return judged


def _verdict(signs: Callable[[Events], Signs], events: Events, columns: Columns, form: Format, truth: bool) -> str:
    seen = [signs(events[:: math.ceil(len(events) / _GLANCE) or 1])]
    suspected = [fault for fault, (_, shown) in seen[0].items() if shown.any() and shown.mean() >= 0.25]
    if suspected and columns.tree is not None:
        seen = [signs(block) for block in _spread(columns, form, truth)] or seen
    for fault in suspected:
        telling, shown = (sum(int((block[fault][0] & block[fault][n]).sum()) for block in seen) for n in (0, 1))
        if shown >= max(_SHARE * telling, _LEAST_EVENTS):
            return fault
    return ""


def _spread(columns: Columns, form: Format, truth: bool) -> Iterator[Events]:
    entries = columns.tree.num_entries
    blocks = min(math.ceil(entries / _BLOCK_EVENTS), _BLOCKS)
    for start in np.arange(blocks) * max(entries // blocks, _BLOCK_EVENTS):
        block = TreeColumns(columns.tree, columns.source, start, start + _BLOCK_EVENTS)
        try:
            events = form.read(block, truth, tracker_eta=None, max_eta=None)
            if not truth or events.flat_truth is not None:
                yield events
        except InputError:  # reported by the chunk that holds it
            continue


def _of_particles(events: Events) -> Signs:
    flat = events.flat
    live = flat.pt > 0
    tracks, neutrals = flat.total(live & (flat.charge != 0)), flat.total(live & (flat.charge == 0))
    crowded = events.n_vertices >= _MANY_VERTICES
    uncounted = "n_vertices" in events.estimated  # and so taken from the pileup tracks, which may be what is missing
    crowded |= uncounted & (neutrals > 400) & (neutrals > 3 * tracks)
    soft = flat.total(live & (flat.pt < _SOFT_PT)) >= 10
    dropped = flat.total(live & ~(flat.further.get("puppiWeight", np.float32(0)) > 0))
    no_pileup = flat.total(events.label == PU) < 0.1 * np.maximum(events.n_vertices, _MANY_VERTICES)
    # With all candidates, even TeV dijets have under half of them in jets.
    linked = flat.total(flat.further["inJet"]) > 0.95 * flat.counts if "inJet" in flat.further else False
    signs = {
        "holds only jet constituents, by their links to jets": (flat.counts >= 10, linked),
        "holds only tracks": (tracks + neutrals >= 20, neutrals == 0),
        "holds no tracks": (tracks + neutrals >= 20, tracks == 0),
        "holds only particles with a PUPPI weight above 0": (soft & (crowded | uncounted), dropped == 0),
        "holds only jet constituents": _patchy(events, crowded | uncounted, np.where(crowded, 0.75, 0.55)),
        "holds no pileup tracks, though its events have pileup": (soft & crowded, no_pileup),
    }
    return {fault: (could, could & does) for fault, (could, does) in signs.items()}


def _patchy(events: Events, telling: Array, share: Array) -> tuple[Array, Array]:
    """Soft pileup fills about as many cells as points thrown at random would, and an underlying event over half."""
    flat, (columns, rows) = events.flat, _CELLS
    soft = (events.label != LV) & (flat.pt > 0) & (flat.pt < _SOFT_PT) & (np.abs(flat.eta) < _CENTRAL)
    ranges = [(0, max(len(events), 1)), (-_CENTRAL, _CENTRAL), (-np.pi, np.pi)]
    points = (flat.event[soft], flat.eta[soft], flat.phi[soft])
    cells = np.histogramdd(points, (ranges[0][1], columns, rows), ranges)[0][: len(events)]
    count = cells.sum(axis=(1, 2))
    expected = columns * rows * -np.expm1(-count / (columns * rows))
    return telling & (count >= 15), np.count_nonzero(cells, axis=(1, 2)) < share * expected


def _of_truth(events: Events) -> Signs:
    flat, truth = events.flat, events.flat_truth
    assert truth is not None
    seen = flat.total((events.label == LV) & ~is_lepton(flat.pdg_id))
    made = truth.total((truth.charge != 0) & ~is_lepton(truth.pdg_id))
    return {_NO_HADRONS: (seen >= 10, made <= 0.15 * seen)}
