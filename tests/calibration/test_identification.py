"""`jetId` and `puIdDisc`."""

from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
from balanced_toy import derived, kept, toy
from samples import by_hand, flat

import coffea_pu as pu
from coffea_pu.scoring.calibration_tables import tables

TRACK, MUON, ELECTRON = ((pu.LV, code) for code in (211, 13, 11))
PHOTON, HADRON, HF_HADRON, HF_PHOTON = ((pu.UNLABELLED, code) for code in (22, 130, 1, 2))


@pytest.mark.parametrize(
    ("eta", "parts", "bits"),
    [
        (0, {TRACK: 50, PHOTON: 50}, 6),
        (0, {TRACK: 100}, 0),  # one constituent
        (0, {TRACK: 2, HADRON: 98}, 6),
        (0, {TRACK: 0.5, HADRON: 50, PHOTON: 50}, 0),
        (2.55, {TRACK: 5, PHOTON: 95}, 0),
        (0, {TRACK: 15, MUON: 85}, 2),
        (0, {TRACK: 15, ELECTRON: 85}, 2),
        (2.65, {HADRON: 5, PHOTON: 95}, 6),
        (2.65, {HADRON: 95, PHOTON: 5}, 0),
        (2.65, {HADRON: 15, MUON: 85}, 2),
        (-2.9, {HADRON: 95, PHOTON: 5}, 6),
        (-2.9, {HADRON: 100}, 0),
        (4, {HF_HADRON: 65, HF_PHOTON: 35}, 6),
        (4, {HF_HADRON: 55, HF_PHOTON: 45}, 0),
        (4, {HF_HADRON: 100}, 0),
    ],
)
def test_jet_id_follows_cmss_cuts(eta, parts, bits):
    events = by_hand([(pt, eta, 0.01 * number, *kind) for number, (kind, pt) in enumerate(parts.items())])
    assert pu.jets(events, kept, 0.4).jetId.tolist() == [[bits]]


def with_pileup_jets(count, seed):
    """Each event has one more jet: five pileup particles that lie together."""
    events, rng = toy(count, seed), np.random.default_rng(seed)
    flat, place = events.flat, np.arange(len(events.label)) - events.flat.spread(events.flat.offsets[:-1])
    moved = (place >= 4) & (place < 9)
    axis = {"eta": rng.uniform(-4, 4, count), "phi": rng.uniform(-2.5, 2.5, count)}
    changed = {name: flat.spread(values) + rng.normal(0, 0.1, len(place)) for name, values in axis.items()}
    changed["pt"] = rng.uniform(3, 12, len(place))
    columns = {name: np.where(moved, values, flat.columns[name]).astype("f4") for name, values in changed.items()}
    return replace(events, flat=flat.with_columns(**columns))


def test_pileup_jets_are_told_from_real_ones_whatever_the_chunks():
    events = with_pileup_jets(900, 1)
    calibration = derived(kept, simulation=events)
    assert derived(kept, b=events[500:], a=events[:500]).about["pileup_id"] == calibration.about["pileup_id"]
    fresh = with_pileup_jets(300, 2)
    jets = pu.jets(fresh, kept, 0.4, min_pt=20, calibration=calibration)
    real, score = flat(ak.fill_none(jets.deltaR(jets.nearest(fresh.truth)) < 0.2, False)), flat(jets.puIdDisc)
    point = calibration.about["pileup_id"]["working_points"][0]
    central = flat(abs(jets.eta) < 2.5) & flat(jets.pt < 50)
    assert (point["region"], point["efficiency"]) == ("central", 0.9)
    assert np.mean(score[real & central] > point["cut"]) == pytest.approx(0.9, abs=0.08)
    assert np.mean(score[~real] > np.quantile(score[real], 0.1)) < 0.1
    assert "Pileup jets rejected" in list(tables(calibration.about))[-1][0]


def test_without_pileup_jets_the_discriminant_is_left_out_and_that_is_said():
    calibration = derived(kept, simulation=toy(200, 1))
    assert "puIdDisc" not in pu.jets(toy(2, 2), kept, 0.4, calibration=calibration).fields
    assert any(note.startswith("No puIdDisc") for note in calibration.about["notes"])
