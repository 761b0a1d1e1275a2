"""The vector arithmetic and the tiles against numpy, and the methods that are built on them in crowded events."""

import awkward as ak
import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import detected, flat

import coffea_pu as pu
from coffea_pu.errors import EventError
from coffea_pu.kernels import order, simd, tiles
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model
from coffea_pu.training.inputs import batch_and_queries


def test_log_and_exp_are_good_to_float32s_precision():
    @numba.njit
    def both(x, y):
        for at in range(0, len(x), simd.LANES):
            simd.store(x, at, simd.log(simd.load(x, at)))
            simd.store(y, at, simd.exp(simd.load(y, at)))
        return x, y

    x = np.r_[np.geomspace(1e-37, 1e37, 800), 1 + np.geomspace(1e-7, 2, 800)].astype("f4")
    y = np.linspace(-80, 80, 1600, dtype="f4")
    log, exp = both(x.copy(), y.copy())
    np.testing.assert_allclose(log, np.log(x.astype(float)), rtol=4e-7)
    np.testing.assert_allclose(exp, np.exp(y.astype(float)), rtol=5e-6)


@numba.njit
def tiled(eta, phi, is_target, is_source, reach):
    placed = tiles.tile(eta, phi, tiles.where(is_target))
    return placed, tiles.nearby(placed, eta, phi, tiles.where(is_source), reach)


@given(st.integers(0, 1000), st.integers(1, 900), st.sampled_from([0.01, 0.3, 2.0]), st.sampled_from([0.1, 4]))
def test_every_target_has_a_tile_which_lists_each_source_in_reach_once(seed, count, reach, spread):
    rng = np.random.default_rng(seed)
    eta, phi = rng.normal(0, spread, count).astype("f4"), (rng.normal(0, spread, count) % (2 * np.pi) - np.pi)
    phi = np.r_[np.pi, -np.pi, phi][:count].astype("f4")
    masks = (rng.random(count) < 0.7) | (phi == phi[0]), rng.random(count) < 0.7
    targets, sources = map(np.flatnonzero, masks)
    placed, near = tiled(eta, phi, *masks, reach)
    assert set(placed.slots) == set(targets)
    for members, start, stop in zip(placed.slots.reshape(-1, simd.LANES), near.starts, near.stops, strict=True):
        d_phi = np.angle(np.exp(1j * (phi[sources] - phi[members, None])))
        wanted, listed = (np.hypot(eta[sources] - eta[members, None], d_phi) < reach).any(0), near.members[start:stop]
        assert set(sources[wanted]) <= set(listed) <= set(sources)
        assert len(set(listed)) == len(listed)


select = numba.njit(lambda values, place: order.select(values, place))


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=40))
def test_quickselect_equals_sorting(values):
    assert [select(np.array(values, "f4"), place) for place in range(len(values))] == sorted(values)


def test_the_kernel_equals_the_torch_network_at_any_widths_and_settings():
    torch.manual_seed(0)
    architecture = ARCHITECTURES["default"] | {"widths": [13, 21], "rounds": 3, "radii": [0.5, 0.2, 1.1]}
    architecture |= {"features": [*architecture["features"][:4], "is_lepton"], "gate": [0.1, 0.5], "floor": [5, 30]}
    architecture |= {"met": {"radius": 0.6, "widths": [11, 5], "gate": [0.1, 0.4], "soft_pt": 9}}
    network, events = build(architecture), detected("hbb", 3, 30)
    torch.nn.init.normal_(network.rings.place)
    torch.nn.init.normal_(network.met.output[-1].weight)
    stages = network.stages(*batch_and_queries(network, events))
    assert 0.05 < (stages.first != stages.logits).float().mean() < 0.95
    model = Model.of(network, architecture, {})
    weights = [flat(pu.GNN(model, "cpu", for_met)(events)) for for_met in (False, True)]
    np.testing.assert_allclose(
        weights, network.both_weights(network_inputs(events, network.columns)).detach(), atol=2e-5
    )
    assert np.abs(weights[1] - weights[0]).max() > 0.1


def collinear(*counts):
    """Events of particles in one place beyond the tracker."""
    total = sum(counts)
    fields = {"pt": np.full(total, 9.0), "eta": np.full(total, 3.5), "phi": np.zeros(total), "charge": np.zeros(total)}
    return pu.from_arrays(ak.unflatten(ak.zip(fields | {"label": np.full(total, 2)}), counts))


@pytest.mark.parametrize("method", [pu.GNN(), pu.Puppi()], ids=["gnn", "puppi"])
def test_thousands_of_collinear_particles_all_get_the_same_weight(method):
    weights = flat(method(collinear(8000)))
    assert 0 <= weights.min() == weights.max() <= 1


@pytest.mark.parametrize("method", [pu.GNN(), pu.GNN("paper"), pu.Puppi()], ids=["gnn", "paper", "puppi"])
def test_a_too_dense_event_is_refused_by_its_number(method):
    with pytest.raises(EventError, match="too dense") as refusal:
        method(collinear(3, 0, 60_000, 5))
    assert refusal.value.event == 2
