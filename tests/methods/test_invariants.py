"""What holds for every method."""

import pickle

import awkward as ak
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import by_hand, flat, make_events, rebuilt

import coffea_pu as pu
from coffea_pu.record.labels import LV, PU

LOCAL = {
    "gnn": pu.GNN(),
    "paper": pu.GNN("paper"),
    "puppi": pu.Puppi(),
    "puppi phase 2": pu.Puppi.phase2(),
    "puppi equation 2": pu.Puppi.paper(),
    "chs": pu.CHS(),
    "hybrid": pu.Hybrid(pu.GNN(), pu.Puppi(), 0.7),
}
METHODS = LOCAL | {"softkiller": pu.SoftKiller(), "subtraction": pu.ConstituentSubtraction()}
EVENTS = make_events("hbb", 4, 30)
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


@every_method
def test_weights_are_float32_in_range_and_follow_the_track_labels(method):
    weights = method(EVENTS)
    values = flat(weights)
    assert ak.array_equal(ak.num(weights), ak.num(EVENTS.particles))
    assert values.dtype == np.float32
    assert 0 <= values.min() <= values.max() <= 1
    assert (set(values[EVENTS.label == LV]), set(values[EVENTS.label == PU])) == ({1}, {0})


@every_method
@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_weights_do_not_depend_on_the_particles_order(method, seed):
    order = ak.argsort(EVENTS.flat.jagged(np.random.default_rng(seed).random(len(EVENTS.label))))
    np.testing.assert_allclose(
        flat(method(rebuilt(EVENTS, EVENTS.particles[order]))), flat(method(EVENTS)[order]), atol=1e-5
    )


@every_method
def test_weights_do_not_depend_on_the_other_events(method):
    alone = np.concatenate([flat(method(EVENTS[number])) for number in range(len(EVENTS))])
    np.testing.assert_allclose(alone, flat(method(EVENTS)), atol=1e-5)


@pytest.mark.parametrize("method", LOCAL.values(), ids=LOCAL)
@settings(max_examples=4)
@given(st.floats(-7, 7))
def test_weights_do_not_depend_on_a_turn_in_phi(method, angle):
    turned = ak.with_field(EVENTS.particles, ak.values_astype(EVENTS.particles.phi, "f8") + angle, "phi")
    np.testing.assert_allclose(flat(method(rebuilt(EVENTS, turned))), flat(method(EVENTS)), atol=1e-3)


@every_method
def test_slots_without_pt_get_zero_and_change_nothing_else(method):
    slots = EVENTS.particles[:, :50]
    slots = ak.with_field(ak.with_field(slots, slots.pt * 0, "pt"), ak.where(slots.eta > 0, 999.9, slots.eta), "eta")
    weights = method(rebuilt(EVENTS, ak.concatenate([slots, EVENTS.particles], axis=1)))
    assert not flat(weights[:, :50]).any()
    np.testing.assert_allclose(flat(weights[:, 50:]), flat(method(EVENTS)), atol=1e-5)


@every_method
def test_odd_events_get_weights_in_range_jets_and_met(method):
    particles, label = EVENTS.particles[:1], EVENTS.particles.label[:1]
    hard = particles[:, :1]
    for field, value in {"pt": 3000, "charge": 0, "label": 2}.items():
        hard = ak.with_field(hard, ak.full_like(hard[field], value), field)
    odd = [
        *(particles[:, :count] for count in (0, 1)),
        *(particles[keep] for keep in (label == 2, label != 2, label != LV, label != PU)),
        ak.concatenate([particles, particles], axis=1),
        ak.with_field(particles, -particles.mass - 0.1, "mass"),
        ak.concatenate([particles, hard], axis=1),
    ]
    for chunk in (ak.concatenate(odd), *odd[:2], particles[:0]):
        events = pu.from_arrays(chunk)
        weights = method(events)
        assert ((flat(weights) >= 0) & (flat(weights) <= 1)).all()
        assert np.isfinite(flat(pu.jets(events, weights).mass)).all()
        assert np.isfinite(pu.met(events, weights).pt.to_numpy()).sum() == len(chunk)


particle = st.tuples(
    st.sampled_from([0, 1e-4, 0.3, 2, 40, 6000]), st.floats(-8, 8), st.floats(-7, 7), st.integers(0, 2)
)


@every_method
@given(st.lists(st.lists(particle, max_size=12), min_size=1, max_size=3))
def test_any_particles_get_weights_in_range(method, rows):
    values = flat(method(by_hand(*rows)))
    assert len(values) == sum(map(len, rows))
    assert ((values >= 0) & (values <= 1)).all()


@every_method
def test_a_method_survives_the_trip_to_a_worker(method):
    expected = flat(method(EVENTS))
    assert np.array_equal(flat(pickle.loads(pickle.dumps(method))(EVENTS[:])), expected)
