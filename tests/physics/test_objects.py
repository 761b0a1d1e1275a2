"""Jets and MET as an analysis uses them: beside NanoAOD's objects, with jet ID, areas and substructure."""

import warnings

import awkward as ak
import fastjet
import numpy as np
import pytest
import vector
from coffea.nanoevents import NanoEventsFactory, PFNanoAODSchema
from coffea.nanoevents.methods import nanoaod
from samples import by_hand, flat, make_events

import coffea_pu as pu
from coffea_pu.physics import area
from coffea_pu.physics.composition import FRACTIONS
from coffea_pu.physics.jets import Clustering


@pytest.fixture(scope="module")
def nano(real):
    with warnings.catch_warnings(action="ignore"):  # the schema lists the collections that the file lacks
        return NanoEventsFactory.from_root({real / "pfnano.root": "Events"}, schemaclass=PFNanoAODSchema).events()


def pseudojets(event, weights):
    four = zip(*((getattr(event.particles, name) * weights)[0] for name in ("px", "py", "pz", "E")), strict=True)
    return [fastjet.PseudoJet(*map(float, each)) for each in four if each[3] > 0]


def test_jets_match_and_add_to_nanoaod_jets_and_to_plain_vectors():
    events = by_hand([(50, 0, 0, 1), (30, 1, 2, 1)], [])
    jets, met = (make(events, pu.CHS()(events)) for make in (pu.jets, pu.met))
    columns = {"pt": [[31.0, 49.0], []], "eta": [[1.0, 0.0], []], "phi": [[2.1, 0.0], []], "mass": [[0.0, 0.0], []]}
    stored = ak.zip(columns | {"charge": [[0, 0], []]}, with_name="Jet", behavior=nanoaod.behavior)
    assert jets.nearest(stored).pt.to_list() == [[49, 31], []]
    assert stored.nearest(jets).pt[0].to_list() == pytest.approx([30, 50])
    assert flat(jets.metric_table(stored)[:, :, 0]) == pytest.approx([np.hypot(1, 2.1), 0.1], abs=1e-6)
    for other in (stored, vector.zip(columns)):
        assert flat(jets.delta_r(other)) == pytest.approx(flat(jets.deltaR(other)))
        for pair in (jets + other, other + jets):
            assert pair.mass[0, 0] == pytest.approx(np.sqrt(2 * 50 * 31 * (np.cosh(1) - np.cos(2.1))), rel=1e-5)
    assert (met + jets.sum(axis=1)).pt.to_list() == pytest.approx([0, 0], abs=1e-5)
    assert met.sumEt.to_list() == [80, 0]


def test_tau2_is_the_subjettiness_or_an_error_and_never_the_mass_squared(events):
    weights = pu.Puppi()(events)
    with pytest.raises(AttributeError, match="substructure=True"):
        _ = pu.jets(events, weights).tau2
    jets = pu.jets(events, weights, min_pt=20, substructure=True)
    assert jets.tau2.to_list() == jets["tau2"].to_list()
    assert jets[0, 0].tau2 == jets["tau2"][0, 0] < 1
    assert flat(jets.mass2) == pytest.approx(flat(jets.mass) ** 2)


def test_the_fractions_share_a_jets_weighted_energy_among_its_species():
    species = {"chHEF": 211, "neHEF": 130, "chEmEF": -11, "neEmEF": 22, "muEF": 13, "hfHEF": 1, "hfEmEF": 2}
    rows = [(n, 0, n / 100, 1 if abs(code) in (11, 13, 211) else 2, code) for n, code in enumerate(species.values(), 1)]
    [[jet]] = pu.jets(by_hand([*rows, (9, 0, 0, 0)]), ak.Array([[1, 0.5, 1, 1, 1, 1, 1, 0]]))
    assert [27 * jet[name] for name in species] == pytest.approx([1, 1 + 6, 3, 4 + 7, 5, 6, 7], rel=1e-3)
    counts = ("nConstituents", "nElectrons", "nMuons", "chMultiplicity", "neMultiplicity", "rawFactor")
    assert [jet[name] for name in counts] == [7, 1, 1, 3, 4, 0]


def test_events_without_jets_give_every_field(events):
    for none in (events, events[:0]):
        jets = pu.jets(none, pu.CHS()(none) * 0, area=True, substructure=True)
        assert {*FRACTIONS, "area", "msoftdrop", "tau3"} <= set(jets.fields)
        assert jets.to_list() == [[]] * len(none)


@pytest.mark.parametrize("radius", [0.4, 0.8])
def test_areas_agree_with_fastjets_own_ghosts(radius):
    event = make_events("hbb", 1, 60)
    weights = pu.CHS()(event)
    ghosts = fastjet.AreaDefinition(fastjet.active_area, fastjet.GhostedAreaSpec(5.5, 1, 0.002))
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, radius)
    sequence = fastjet.ClusterSequenceArea(pseudojets(event, weights), definition, ghosts)
    expected = np.array([jet.area() for jet in fastjet.sorted_by_pt(sequence.inclusive_jets(8))])
    assert np.ptp(expected) > 0.2 * np.pi * radius**2  # some are no circles
    found = flat(pu.jets(event, weights, radius, min_pt=8, area=True).area)
    assert found == pytest.approx(expected, abs=0.08 * np.pi * radius**2)
    assert found.mean() == pytest.approx(expected.mean(), rel=0.015)
    flat_weights = event.flat_weights(weights)
    cones, _ = area.offsets(event, flat_weights, Clustering(event.flat, flat_weights).jets(radius, 5), radius)
    assert cones[: len(expected)].mean() == pytest.approx(expected.mean(), rel=0.1)


@pytest.mark.parametrize("method", [pu.CHS(), pu.Puppi()], ids=["chs", "puppi"])
def test_the_areas_of_the_softest_jets_too_are_fastjets_within_2_percent_on_average(method):
    events = make_events("hbb", 2, 40)
    ghosts = fastjet.AreaDefinition(fastjet.active_area, fastjet.GhostedAreaSpec(5.5, 1, 0.002))
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.7)
    sequences = [
        fastjet.ClusterSequenceArea(pseudojets(events[n], method(events[n])), definition, ghosts) for n in (0, 1)
    ]
    expected = np.array([jet.area() for each in sequences for jet in fastjet.sorted_by_pt(each.inclusive_jets(1e-6))])
    found = flat(pu.jets(events, method(events), 0.7, area=True).area)
    assert np.abs(found - expected).mean() < 0.02 * expected.mean()


@pytest.mark.parametrize(("method", "radius"), [(pu.CHS(), 0.8), (pu.CHS(), 0.4), (pu.Puppi(), 0.7)])
def test_the_substructure_of_every_jet_is_that_of_fastjet_contrib(method, radius):
    events = make_events("hbb", 5, 40)
    jets = ak.flatten(pu.jets(events, method(events), radius, substructure=True, constituents=True))
    vectors = ak.zip(
        {name: getattr(jets.constituents, name) for name in ("px", "py", "pz", "E")}, with_name="Momentum4D"
    )
    sequence = fastjet.ClusterSequence(vectors, fastjet.JetDefinition(fastjet.cambridge_algorithm, 4 * radius))
    groomed = sequence.exclusive_jets_softdrop_grooming(beta=0.0, symmetry_cut=0.1, R0=radius)
    np.testing.assert_allclose(jets.msoftdrop, np.maximum(groomed.msoftdrop, 0), atol=1e-4)
    taus = sequence.njettiness(njets=[1, 2, 3], beta=1.0, R0=radius)
    np.testing.assert_allclose(np.transpose([jets[f"tau{number}"] for number in "123"]), taus, atol=1e-7)


def test_the_soft_drop_mass_is_that_of_declustering_by_hand():
    event = make_events("hbb", 1, 20)
    weights, expected = pu.CHS()(event), []
    sequence = fastjet.ClusterSequence(pseudojets(event, weights), fastjet.JetDefinition(fastjet.antikt_algorithm, 0.8))
    for jet in fastjet.sorted_by_pt(sequence.inclusive_jets(10)):
        again = fastjet.ClusterSequence([*jet.constituents()], fastjet.JetDefinition(fastjet.cambridge_algorithm, 100))
        [jet], first, second = again.inclusive_jets(), fastjet.PseudoJet(), fastjet.PseudoJet()
        while jet.has_parents(first, second) and second.pt() <= 0.1 * (first.pt() + second.pt()):
            jet, first, second = first, fastjet.PseudoJet(), fastjet.PseudoJet()
        expected.append(max(jet.m(), 0))
    jets = pu.jets(event, weights, 0.8, min_pt=10, substructure=True)
    assert flat(jets.msoftdrop) == pytest.approx(expected, abs=0.02)
    assert ak.any(jets.msoftdrop < 0.9 * jets.mass)


def test_the_stored_weights_give_cmss_subjettiness_areas_and_density(nano):
    stored = nano.FatJet
    jets = pu.jets(nano, pu.StoredPuppi()(nano), 0.8, min_pt=100, area=True, substructure=True)
    jets = ak.drop_none(stored.nearest(jets))
    for upper, lower in (("tau2", "tau1"), ("tau3", "tau2")):
        assert np.median(abs(flat(jets[upper] / jets[lower] - stored[upper] / stored[lower]))) < 0.002
    assert flat(jets.area) == pytest.approx(flat(stored.area), abs=0.1)
    assert jets.event_rho[:, 0].to_list() == pytest.approx(nano.fixedGridRhoFastjetAll.to_list(), rel=0.02)


def test_subtracting_the_area_takes_the_pileup_out_of_chs_jets():
    events = make_events("znunu", 60, 140)
    ours = pu.Results(pu.PileupProcessor({"chs": pu.CHS(), "plain": lambda e: pu.CHS()(e)}).fill(events)).scores()
    assert ours["plain"]["jet_pt_bias"] > 0.2
    assert abs(ours["chs"]["jet_pt_bias"]) < 0.04
    assert ours["chs"]["jets_per_event"] < 0.2 * ours["plain"]["jets_per_event"]


def test_isolation_sums_the_weighted_cone_without_the_object_itself():
    muon, photon = (40, 0, 3.1, 1, 13), (20, 1, 0, 2, 22)
    events = by_hand([muon, (4, 0.1, -3.1, 2), (6, 0.3, 3.1, 1), (9, 0.5, 3.1, 1)], [], [photon, (2, 1.03, 0, 2)])
    weights = ak.Array([[1, 0.5, 1, 1], [], [0.5, 1]])
    objects = events.particles[events.particles.pt > 10]
    assert pu.isolation(events, weights, objects).to_list() == [[pytest.approx(0.2)], [], [pytest.approx(0.1)]]
    assert pu.isolation(events, weights, ak.firsts(objects), 0.2, relative=False).to_list() == [2, None, 2]
    displaced = ak.with_field(objects, objects.eta - 0.015, "eta")  # as a cluster lies beside its track
    assert flat(pu.isolation(events, weights, displaced, relative=False)) == pytest.approx([8, 2])
    with pytest.raises(pu.UserError, match="same 3 events"):
        pu.isolation(events, weights, objects[:2])
