import numpy as np
import pytest
from samples import tracks_at

import coffea_pu as pu
from coffea_pu.physics.mixing import mix


def mixed(signal, pool):
    events, added, _ = mix(signal, pool, np.array([1]), np.random.default_rng(0), z_spread=0)
    np.testing.assert_equal(events.without(added).flat.columns, signal.flat.columns)
    return events.without(~added)


def test_an_added_track_joins_the_leading_vertex_if_that_is_its_nearest():
    signal = tracks_at(dz=[0, 0, -1, -1], label=[1, 1, 0, 0], vertex=[0, 0, 1, 1], fromPV=[3, 3, 0, 0])
    pool = tracks_at(
        dz=[0.3, 0.3, 0.3, 0.05, 0.1, 0.2, -0.4, -0.6],
        label=[1, 1, 1, 1, 2, 2, 2, 2],
        vertex=[0] * 8,
        fromPV=[3, 3, 3, 3, 2, 2, 2, 2],
    )
    added = mixed(signal, pool)
    assert added.label.tolist() == [0, 0, 0, 1, 2, 2, 2, 2]
    assert added.flat.further["fromPV"].tolist() == [0, 0, 0, 3, 2, 1, 2, 1]
    assert np.flatnonzero(added.flat.further["vertex"] == 0).tolist() == [3, 4, 6]


def test_a_vertex_too_near_to_be_told_apart_joins_with_all_its_tracks():
    signal = tracks_at(dz=[0, 0, 0.2, 0.2], label=[1, 1, 0, 0], vertex=[0, 0, 1, 1])
    pool = tracks_at(dz=[-0.1, 0.02, 0.14, 3, 3], label=[0, 0, 0, 1, 1], vertex=[1, 1, 1, 0, 0])
    assert mixed(signal, pool).label.tolist() == [pu.LV] * 3 + [pu.PU] * 2


@pytest.mark.parametrize(("z", "label"), [(0.008, pu.LV), (0.02, pu.PU)])
def test_exact_tracks_without_vertex_numbers_merge_as_in_delphes(z, label):
    signal = tracks_at(dz=[0] * 4, label=[1] * 4)
    pool = tracks_at(dz=[z] * 4 + [-0.1], label=[1] * 4 + [0])
    assert mixed(signal, pool).label.tolist() == [label] * 4 + [pu.PU]
