import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import coffea_pu as pu
from coffea_pu.kernels import neighbours
from coffea_pu.nn.search import Search


def scatter(seed, counts, tiers):
    """Particles over the whole cylinder and beyond the grid's edge, half of them crowded around φ = ±π."""
    rng, total = np.random.default_rng(seed), sum(counts)
    seam = rng.random(total) < 0.5
    eta = np.where(seam, rng.normal(0, 0.3, total), rng.uniform(-6, 6, total)).astype("f4")
    phi = np.where(seam, rng.normal(0, 0.2, total) % (2 * np.pi) - np.pi, rng.uniform(-np.pi, np.pi, total)).astype(
        "f4"
    )
    phi[:2] = np.float32([np.pi, -np.pi])[: len(phi[:2])]
    event = np.repeat(np.arange(len(counts), dtype="i4"), counts)
    targets = rng.permutation(total)[: (2 * total + 2) // 3].astype("i4")
    return eta, phi, event, rng.integers(-1, tiers, total).astype("i1"), targets


cases = given(
    st.integers(0, 1000),
    st.lists(st.integers(0, 150), min_size=1, max_size=3),
    st.lists(st.sampled_from([0.01, 0.1, 0.4, 0.8, 2.0]), min_size=1, max_size=3),
)


@cases
def test_search_equals_brute_force_across_the_seam(seed, counts, radii):
    eta, phi, event, tier, targets = scatter(seed, counts, len(radii))
    found = neighbours.search(eta, phi, event, tier, radii, targets)

    d_eta = eta.astype(float) - eta[targets, None]
    d_phi = np.angle(np.exp(1j * (phi.astype(float) - phi[targets, None])))
    beyond = np.hypot(d_eta, d_phi) - np.array(radii)[tier]
    allowed = (event == event[targets, None]) & (tier >= 0) & (np.arange(len(eta)) != targets[:, None])
    linked = np.zeros(allowed.shape, int)
    np.add.at(linked, (found.target, found.source), 1)
    clear = np.abs(beyond) > 1e-6
    assert np.array_equal(linked[clear], (allowed & (beyond < 0))[clear])
    assert np.array_equal(np.repeat(np.arange(len(targets)), np.diff(found.offsets)), found.target)
    np.testing.assert_allclose(found.delta_r, np.hypot(d_eta, d_phi)[found.target, found.source], atol=2e-6)
    assert np.array_equal(found.seam, np.flatnonzero(np.abs(phi[found.source] - phi[targets[found.target]]) > np.pi))


@cases
def test_tensor_search_finds_the_same_edges_as_numba(seed, counts, radii):
    eta, phi, event, tier, targets = scatter(seed, counts, len(radii))
    expected = neighbours.search(eta, phi, event, tier, radii, targets)
    tier, targets = torch.from_numpy(tier), torch.from_numpy(targets)
    found = Search(radii).among(*map(torch.from_numpy, (eta, phi, event)), len(counts), tier, targets)

    ours, theirs = (np.lexsort((np.asarray(edges.source), np.asarray(edges.target))) for edges in (found, expected))
    assert np.array_equal(found.offsets.numpy(), expected.offsets)
    assert np.array_equal(found.source.numpy()[ours], expected.source[theirs])
    np.testing.assert_allclose(found.delta_r.numpy()[ours], expected.delta_r[theirs], atol=1e-6)
    assert np.array_equal(np.isin(ours, found.seam.numpy()), np.isin(theirs, expected.seam))


def test_a_too_dense_event_is_refused_before_its_edges_are_made():
    zeros = np.zeros(50_000, "f4")
    with pytest.raises(pu.InputError, match="too dense"):
        neighbours.search(zeros, zeros, zeros.astype("i4"), zeros.astype("i1"), [0.4], np.arange(50_000, dtype="i4"))


def test_a_nan_eta_has_no_neighbours_and_stays_within_the_arrays():
    eta, zeros = np.array([np.nan, -6, -6.1], "f4"), np.zeros(3, "f4")
    found = neighbours.search(eta, zeros, zeros.astype("i4"), zeros.astype("i1"), [0.4], np.arange(3, dtype="i4"))
    assert (found.target.tolist(), found.source.tolist()) == ([1, 2], [2, 1])


def test_batches_keep_to_the_budget_and_cover_every_event():
    assert list(neighbours.batches(np.array([3, 3, 9, 1, 1, 4]), 6)) == [(0, 2), (2, 3), (3, 6)]
