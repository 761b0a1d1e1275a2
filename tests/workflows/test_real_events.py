import numpy as np
import pytest
from samples import tracks_at

import coffea_pu as pu
from workflows import deepmet, embedding
from workflows.default_model import probes, real_z
from workflows.real_events import PUPPI, Contest


@pytest.mark.parametrize(
    ("name", "stored"), [(deepmet.RESOLUTION, "DeepMETResolutionTune"), (deepmet.RESPONSE, "DeepMETResponseTune")]
)
def test_deepmet_gives_the_values_that_cms_stored(real, name, stored):
    """The file lacks `fromPV` and the soft tracks' dz, so they cannot be equal."""
    events = pu.read(real / "pfnano_2015_doubleeg.root")
    ours = deepmet.load_all(real)[name].met(deepmet.Inputs.of(events, events.flat.further["puppiWeight"]))
    theirs = events.stored_met[stored]
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.98
    assert np.hypot(*(ours - theirs).T).mean() < 3


def test_draws_of_one_signal_event_are_resampled_together():
    values = np.random.default_rng(0).normal(size=100)
    np.testing.assert_allclose(embedding.pooled(100, 4).mean(np.tile(values, 4)), embedding.pooled(100, 1).mean(values))


def test_a_split_off_track_has_the_columns_of_a_second_vertex():
    events = tracks_at(dz=[0, 0, 0, 2], label=[1, 1, 2, 0], vertex=[0, 0, 0, 1], fromPV=[3, 3, 2, 0])
    split = probes.split_off(events, np.array([False, True, True, False]), 0.1)
    assert split.label.tolist() == [1, 0, 2, 0]
    expected = {"dz": [0, 0.1, 0.1, 2], "vertex": [0, 1, 1, 2], "fromPV": [3, 0, 1, 0]}
    for name, values in expected.items():
        np.testing.assert_allclose(split.flat.further[name], values)


def test_all_57_real_z_bosons_are_found(real):
    events, muons = real_z.z_events(pu.read(real / "miniaod_2015_singlemuon.root"))
    assert events.flat.total(muons).tolist() == [2] * 57


def test_the_tables_set_the_first_model_against_every_rival(real):
    events = pu.read(real / "miniaod_2015_singlemuon.root", 0, 250)
    contest = Contest({"CHS": pu.CHS()}, deepmet.load_all(real))
    signal, pool = embedding.signal_and_pool(events)
    for table in (embedding.table(contest, signal[:30], pool, 2), real_z.table(contest, events, pool, 2)):
        rows = [line.split(" | ") for line in table.splitlines()[2:]]
        assert [row[0] for row in rows] == [f"| {name}" for name in ("CHS", PUPPI, *deepmet.GRAPHS)]
        assert ["±" in row[1] for row in rows] == [False, True, True, True, True]
