"""Our anti-kt against FastJet's: the same jets, of the same particles."""

import awkward as ak
import fastjet
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import by_hand, flat, make_events

import coffea_pu as pu
from coffea_pu.physics.jets import Clustering


def in_their_order(clustering, radius):
    """The weighted four-vectors of each event, and their places among the flat particles."""
    jets, constituents = clustering.with_constituents(radius, 0.0)
    places = flat(constituents.particle)
    counts = jets.total(ak.num(constituents.particle).to_numpy()).astype(int)
    return ak.to_packed(ak.unflatten(ak.flatten(constituents.vectors)[places.argsort()], counts)), np.sort(places)


def assert_as_fastjet(events, weights, radius, min_pt=0.0):
    clustering = Clustering(events.flat, weights)
    ours, constituents = clustering.with_constituents(radius, min_pt)
    inputs, places = in_their_order(clustering, radius)
    sequence = fastjet.ClusterSequence(inputs, fastjet.JetDefinition(fastjet.antikt_algorithm, radius))
    theirs = sequence.inclusive_jets(min_pt)
    order = ak.argsort(theirs.pt, ascending=False)
    assert np.diff(ours.offsets).tolist() == ak.num(theirs).to_list()
    for name in ("pt", "eta", "phi"):
        np.testing.assert_allclose(getattr(ours, name), flat(getattr(theirs[order], name)), rtol=1e-12, atol=1e-12)
    members = ak.flatten(sequence.constituent_index(min_pt)[order]) + np.r_[0, np.cumsum(ak.num(inputs))][ours.event]
    assert ak.num(members).to_list() == ak.num(constituents.particle).to_list()
    assert places[flat(ak.sort(members))].tolist() == flat(constituents.particle).tolist()


@pytest.mark.parametrize("radius", [0.05, 0.4, 0.7, 1.5, 2.2, 3.0])
def test_simulated_events_give_fastjets_jets(radius):
    assert_as_fastjet(make_events("hbb", 10, 30), None, radius)


@pytest.mark.parametrize("name", ["pfnano", "delphes_cms_eflow_pu60", "delphes_phase2_filtered_truth"])
def test_real_files_give_fastjets_jets(real, name):
    events = pu.read(real / f"{name}.root")
    assert_as_fastjet(events, flat(pu.GNN()(events)), 0.7)
    assert_as_fastjet(events, None, 0.4, min_pt=10)


@given(st.integers(0, 1000), st.integers(1, 300), st.sampled_from([0.2, 1, 5]), st.floats(0.1, 3))
def test_particles_of_like_pt_around_the_seam_and_beyond_the_grid_give_fastjets_jets(seed, count, spread, radius):
    """With no hard seed, many pseudojets grow and move at once."""
    rng = np.random.default_rng(seed)
    columns = (rng.uniform(1, 1.5, count), rng.normal(0, spread, count).clip(-9, 9), rng.normal(np.pi, spread, count))
    assert_as_fastjet(by_hand([], [(*row, 2) for row in zip(*columns, strict=True)], []), None, radius)


def test_thousands_of_identical_particles_make_one_jet():
    assert Clustering(by_hand([(2, 1, 1, 2)] * 8000).flat).jets(0.4).pt == pytest.approx([16_000])
