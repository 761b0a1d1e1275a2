"""Hard and pileup collisions, sent together through the fast detector."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coffea_pu.formats.nanoaod import vertex_count
from coffea_pu.record.events import FAST_DETECTOR, Events
from coffea_pu.record.particles import Array, Particles
from coffea_pu.simulation.detector import COLUMNS, Detector, reconstruct
from coffea_pu.simulation.overlay import drawn

OF_TRACKING = ("dz", "dxy", "fromPV", "pvAssocQuality")
Collision = dict[str, Array]
_BEAM_SPOT = 4.0  # cm: the spread of the collisions in z


def together(hard: Collision, pileup: Particles, rng: np.random.Generator) -> tuple[Collision, Array]:
    """All particles, with each pileup collision turned in φ; and the number of each one's collision, 0 for `hard`."""
    soft = pileup.columns | {"phi": pileup.phi + pileup.spread(rng.uniform(0, 2 * np.pi, len(pileup)).astype("f4"))}
    both = {name: np.concatenate([hard[name], soft[name]]) for name in hard}
    return both, np.concatenate([np.zeros(len(hard["pt"]), int), pileup.event + 1])


def detected(both: Collision, collision: Array, z: Array, detector: Detector, rng: np.random.Generator) -> Array:
    """As `reconstruct`."""
    inputs = (both[name] for name in ("pt", "eta", "phi", "charge", "pdgId", "rho"))
    return reconstruct(*inputs, collision, z, detector, rng.integers(2**31))


def flat(events: Sequence[Collision], *further: str) -> Particles:
    """The particles of these events, without their masses."""
    names = ("pt", "eta", "phi", "charge", "pdgId", *further)
    columns = {name: np.concatenate([event[name] for event in events]) for name in names}
    counts = np.array([len(event["pt"]) for event in events])
    return Particles.checked(columns | {"mass": np.zeros(counts.sum())}, counts, "event {}".format)


def detect_chunk(
    detector: Detector, hard: Particles, pool: Particles, pileup: float, rng: np.random.Generator
) -> tuple[Events, Array]:
    """As `overlay_chunk`, for collisions without a cut on pT."""
    n_pileup, seen = rng.poisson(pileup, len(hard)), []
    for number, count in enumerate(n_pileup):
        both, collision = together(
            hard.take(*hard.locate(np.array([number]))).columns, drawn(pool, count[None], rng), rng
        )
        rows = detected(both, collision, rng.normal(0, _BEAM_SPOT, count + 1), detector, rng)
        seen.append(dict(zip(COLUMNS, rng.permutation(rows).T, strict=True)))  # so that a place tells nothing
    particles = flat(seen, "dz")
    if detector.vertexing.loose:
        of_cms = {name: np.concatenate([event[name] for event in seen]) for name in OF_TRACKING[1:]}
        counted = {name: np.nan_to_num(of_cms[name], nan=-1).astype(np.int16) for name in OF_TRACKING[2:]}
        particles = particles.with_columns(**of_cms | counted)
    events = Events.assemble(
        particles,
        np.concatenate([event["label"] for event in seen]),
        "the simulation",
        n_vertices=vertex_count(n_pileup),
        tracker_eta=detector.tracker.end,
        max_eta=detector.end,
        is_data=False,
        kind=FAST_DETECTOR,
        load_truth=lambda: replace(hard, further={}),
    )
    return events, n_pileup
