from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
from samples import flat, tracks_at

import coffea_pu as pu
from coffea_pu.record import vertices
from coffea_pu.record.version_1_labels import with_version_1_labels


def three_vertices():
    return tracks_at(
        dz=[0, 0.02, 1, 1, 4, 4, 4.3, 4, 3],
        label=[1, 1, 0, 0, 0, 0, 2, 2, 2],
        vertex=[0, 0, 1, 1, 2, 2, 2, 2, 1],
        fromPV=[3, 3, 0, 0, 0, 0, 1, 2, 1],
        pvAssocQuality=[7, 7, 7, 7, 7, 6, 1, 7, 4],
        pdgId=[211, 13, 211, 211, 211, 211, 211, 13, 211],
        puppiWeight=[1.0] * 9,
    )


def hardest_pileup_track(events):
    particles = events.particles[(events.particles.label == pu.PU) & (abs(events.particles.dz) > 0.5)]
    return particles[ak.argmax(particles.pt, axis=1, keepdims=True)][:, 0]


def test_every_column_is_what_cms_gives_with_that_vertex_first():
    moved = three_vertices().with_vertex([3.5])
    columns = moved.flat.further
    np.testing.assert_allclose(columns["dz"], [-4, -3.98, -3, -3, 0, 0, 0.3, 0, -1], atol=1e-6)
    assert moved.label.tolist() == [0, 2, 0, 0, 1, 1, 2, 1, 2]
    assert columns["vertex"].tolist() == [1, 1, 2, 2, 0, 0, 0, 0, 2]
    assert columns["fromPV"].tolist() == [0, 2, 0, 0, 3, 2, 2, 3, 2]


def test_stored_weights_are_refused_and_commands_go_on_without_them():
    moved = three_vertices().with_vertex(4)
    with pytest.raises(pu.InputError, match="another leading vertex"):
        pu.StoredPuppi()(moved)
    assert list(pu.PileupProcessor({"chs": pu.CHS()}, stored=True).fill(moved)["met"].axes["method"]) == ["chs"]


def test_no_value_keeps_the_vertex_and_a_wrong_one_is_refused(events):
    one = three_vertices()
    for dz in (0.3, [np.nan], [None], ak.Array([None, 1.0])[:1]):
        assert one.with_vertex(dz) is one
    for dz in ([1, 2], ak.Array([[1.0]]), ak.Array([[1.0], []]), "far"):
        with pytest.raises(pu.UserError, match="one dz for each of the 1 events"):
            one.with_vertex(dz)
    with pytest.raises(pu.UserError, match="needs the tracks' dz"):
        events.with_vertex(0)
    assert len(one[:0].with_vertex([])) == 0


@pytest.mark.parametrize("name", ["miniaod_ul_mc_1", "pfnano", "pfnano_frompv", "delphes_cms_eflow_pu60"])
def test_on_real_files_the_chosen_vertex_leads_and_the_other_events_stay(real, name):
    events = pu.read(real / f"{name}.root", 0, 3)
    track = hardest_pileup_track(events)
    moved = events.with_vertex(track.dz * np.array([1, 0, 1]))
    np.testing.assert_equal(moved[1].flat.columns, events[1].flat.columns)
    assert not ((moved[0].label == pu.LV) & (events[0].label == pu.LV)).any()
    assert ak.all(moved.particles.label[moved.particles.pt == track.pt][[0, 2]] == pu.LV)
    assert np.nanmedian(np.abs(flat(moved[0].particles.dz))[moved[0].label == pu.LV]) < 0.03
    assert all(np.isnan(values).all() for key, values in moved[0].flat.further.items() if "puppi" in key)
    for method in (pu.Puppi(), pu.CHS(), pu.GNN(), pu.GNN("paper")):
        np.testing.assert_allclose(method(moved)[1], method(events)[1], atol=1e-5)
        assert ak.sum(abs(method(moved)[0] - method(events)[0])) > 10
    if "fromPV" in moved.flat.further:
        again = with_version_1_labels(moved.flat)
        np.testing.assert_equal(moved.flat.further["labelV1"], again.further["labelV1"])


def test_from_dz_alone_nearly_the_same_tracks_lead_as_by_miniaods_numbers(real):
    events = pu.read(real / "miniaod_ul_mc_1.root")
    dz = hardest_pileup_track(events).dz
    further = {name: values for name, values in events.flat.further.items() if name != "vertex"}
    unnumbered = replace(events, flat=replace(events.flat, further=further))
    exact, found = (each.with_vertex(dz).label == pu.LV for each in (events, unnumbered))
    pt = events.flat.pt
    print(pt[exact & found].sum() / pt[exact].sum(), pt[exact & found].sum() / pt[found].sum())
    assert pt[exact & found].sum() > 0.8 * max(pt[exact].sum(), pt[found].sum())
    assert len(vertices.find(events).z) == pytest.approx(events.n_vertices.sum(), rel=0.15)
