import awkward as ak
import numpy as np
import pytest
from samples import branches, flat, overlaid

import coffea_pu as pu
from coffea_pu.simulation.bundled import POOL
from coffea_pu.simulation.pythia import Generator


def test_a_seed_repeats_and_another_shares_nothing(tmp_path):
    paths = [
        pu.simulate(tmp_path / f"{name}.root", "hbb", 5, 3, seed=seed, progress=False)
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    ]
    first, again, other = map(branches, paths)
    assert all(ak.array_equal(first[name], again[name]) for name in first)
    ours, theirs = (set(flat(columns["PFCands_pt"]) + 1j * flat(columns["PFCands_eta"])) for columns in (first, other))
    assert not ours & theirs
    kinematics = ("pt", "eta", "phi", "mass", "charge", "pdgId")
    assert set(first) == {
        *("run", "luminosityBlock", "event", "PV_x", "PV_y", "PV_z", "PV_npvsGood", "Pileup_nPU"),
        *("Sample_version", "Sample_trackerEta", "Sample_maxEta", "PFCands_fromPV", "PFCands_hardFraction"),
        *(f"{collection}_{name}" for collection in ("PFCands", "GenCands", "Partons") for name in kinematics),
        "Partons_status",
    }
    assert ak.array_equal(
        ak.sort(first["PFCands_pt"][first["PFCands_hardFraction"] == 1]), ak.sort(first["GenCands_pt"])
    )
    assert ak.all(
        (first["PFCands_fromPV"] == 0) == ((first["PFCands_charge"] != 0) & (first["PFCands_hardFraction"] == 0))
    )
    with pytest.raises(pu.UserError, match="exists"):
        pu.simulate(paths[0])


def test_pileup_collisions_have_the_papers_multiplicities():
    collisions = Generator("pileup", 1).take(600)
    assert ak.sum(collisions.charge != 0) / 600 == pytest.approx(20, abs=5)
    assert ak.sum(collisions.charge == 0) / 600 == pytest.approx(10, abs=2.5)
    assert ak.min(collisions.pt) > 0.5
    assert ak.max(abs(collisions.eta)) < 4


@pytest.mark.parametrize(
    ("process", "low", "high"),
    [("znunu", 90, 200), ("zmumu", 0, 25), ("dijet", 0, 25), ("wlnu", 25, 90), ("ttbar", 10, 90)],
)
def test_each_process_has_the_missing_momentum_of_its_neutrinos(process, low, high):
    made = Generator(process, 1).take(40)
    assert low < np.mean(np.hypot(*(ak.sum(made.pt * turn(made.phi), axis=1) for turn in (np.cos, np.sin)))) < high


def test_pileup_is_poisson_turned_and_shuffled():
    events, n_pileup = next(overlaid("znunu", 400, 30))
    assert (n_pileup.mean(), n_pileup.var()) == (pytest.approx(30, abs=1), pytest.approx(30, abs=7))
    place = flat(ak.local_index(events.particles.pt) / events.flat.counts)
    assert place[events.hard_fraction == 1].mean() == pytest.approx(0.5, abs=0.01)
    hardest = events.flat.pt == events.flat.pt[events.hard_fraction == 0].max()
    assert (
        len(set(events.flat.phi[hardest & (events.hard_fraction == 0)]))
        == (hardest & (events.hard_fraction == 0)).sum()
        > 1
    )
    assert POOL.stat().st_size <= 2_000_000


@pytest.mark.parametrize(
    ("detector", "columns"), [("cms", {"dz", "dxy", "fromPV", "pvAssocQuality"}), ("phase2", {"dz"})]
)
def test_a_sample_of_the_fast_detector_has_its_tracking_and_jets_about_its_partons(tmp_path, detector, columns):
    events = pu.read(pu.simulate(tmp_path / "f.root", "dijet", 20, 5, detector=detector, pool_size=50, progress=False))
    assert (events.kind, set(events.flat.further), events.is_data) == ("the fast detector", columns, False)
    assert set(events.tracker_eta) == {2.5 if detector == "cms" else 4.0}
    assert np.isnan(events.flat.further["dz"][events.flat.charge == 0]).all()
    assert np.median(np.abs(events.flat.further["dz"][events.label == pu.LV])) < 0.05
    jets, partons = pu.jets(events, pu.Puppi(), min_pt=20), events.load_partons().vectors()
    assert ak.mean(ak.min(partons.deltaR(ak.firsts(jets)), axis=1) < 0.5) > 0.7
    with pytest.raises(pu.UserError, match="Choose from: cms, delphes-cms"):
        pu.simulate(tmp_path / "g.root", detector="lhcb")
