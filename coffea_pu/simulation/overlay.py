"""Pileup collisions laid over hard ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats.nanoaod import vertex_count
from coffea_pu.formats.sample import BASKET_EVENTS
from coffea_pu.record.events import PARTICLE_LEVEL, Events
from coffea_pu.record.particles import FIELDS, Array, Particles, wrap_phi
from coffea_pu.simulation.pythia import MAX_ETA


def flattened(collisions: ak.Array) -> Particles:
    """The output of `Generator` as flat columns."""
    fields = [field for field in (*FIELDS, "rho") if field in collisions.fields]
    columns = {field: ak.flatten(collisions[field]).to_numpy() for field in fields}
    return Particles.checked(columns, ak.num(collisions).to_numpy(), "collision {}".format)


def baskets(collisions: ak.Array) -> Iterator[ak.Array]:
    return (collisions[start : start + BASKET_EVENTS] for start in range(0, len(collisions), BASKET_EVENTS))


def overlay(
    hard_chunks: Iterable[ak.Array], pool: ak.Array, pileup: float, seed: int
) -> Iterator[tuple[Events, Array]]:
    """For each chunk of hard collisions, yield the events with pileup and their numbers of pileup collisions.

    The number is Poisson. Collisions come from `pool`, none twice in an event, each turned by a random φ.
    """
    rng, source = np.random.default_rng(seed), flattened(pool)
    for chunk in hard_chunks:
        yield overlay_chunk(flattened(chunk), source, pileup, rng)


def drawn(pool: Particles, n_pileup: Array, rng: np.random.Generator) -> Particles:
    """The pileup collisions of each event in turn."""
    if n_pileup.max() > len(pool):
        raise UserError(f"An event needs {n_pileup.max()} pileup collisions, but the pool has only {len(pool)}")
    return pool.take(*pool.locate(np.concatenate([rng.choice(len(pool), count, replace=False) for count in n_pileup])))


def overlay_chunk(hard: Particles, pool: Particles, pileup: float, rng: np.random.Generator) -> tuple[Events, Array]:
    n_pileup = rng.poisson(pileup, len(hard))
    soft = drawn(pool, n_pileup, rng)
    soft_offsets = soft.offsets[np.concatenate([[0], np.cumsum(n_pileup)])]
    columns = {name: np.concatenate([hard.columns[name], soft.columns[name]]) for name in FIELDS}
    columns["phi"][len(hard.pt) :] = wrap_phi(soft.phi + soft.spread(rng.uniform(0, 2 * np.pi, len(soft))))

    def shuffled(event: int) -> Array:  # so that a particle's place tells nothing
        of_hard = np.arange(*hard.offsets[event : event + 2])
        return rng.permutation(np.concatenate([of_hard, len(hard.pt) + np.arange(*soft_offsets[event : event + 2])]))

    order = np.concatenate([shuffled(event) for event in range(len(hard))])
    is_hard = order < len(hard.pt)
    events = Events.assemble(
        Particles.of({name: values[order] for name, values in columns.items()}, hard.offsets + soft_offsets),
        is_hard.astype(np.int8),
        "the simulation",
        n_vertices=vertex_count(n_pileup),
        tracker_eta=MAX_ETA,
        max_eta=MAX_ETA,
        is_data=False,
        kind=PARTICLE_LEVEL,
        load_truth=lambda: replace(hard, further={}),
        load_hard_fraction=lambda: is_hard.astype(np.float32),
    )
    return events, n_pileup
