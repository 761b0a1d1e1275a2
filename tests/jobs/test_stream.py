from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from samples import detected, make_events, write_events

import coffea_pu as pu
from coffea_pu.executors import Pool
from coffea_pu.jobs.fileset import resolve
from coffea_pu.jobs.loop import Execution, Loop
from coffea_pu.jobs.sinks.stream import Stream
from coffea_pu.record.store import Store


def test_the_store_gives_back_every_column_and_the_truth():
    events = detected("hbb", 6, 10)
    with closing(Store()) as store:
        store.add(events[:2])
        store.add(events[2:])
        found, expected = store.get([4, 1]), events[[4, 1]]
        np.testing.assert_equal(found.flat.columns, expected.flat.columns)
        np.testing.assert_equal(found.flat_truth.columns, expected.flat_truth.columns)
        np.testing.assert_equal([found.label, found.tracker_eta], [expected.label, expected.tracker_eta])


def test_events_of_two_formats_keep_their_columns_in_one_store():
    plain = make_events("hbb", 2, 5)
    with_dz = replace(plain, flat=plain.flat.with_columns(dz=plain.flat.eta))
    with closing(Store()) as store:
        rows = np.concatenate([store.add(with_dz), store.add(plain)])
        assert [list(events.flat.further) for events in store.whole(rows[::-1], 10)] == [["dz"], []]
        dz = store.get([3, 0], ["dz"]).particles.dz
        assert np.isnan(dz[0]).to_numpy().all()
        assert dz[1].to_list() == plain.particles.eta[0].to_list()


class Backwards(Pool):
    """Workers that finish in the opposite order."""

    def map(self, *arguments, **options):
        return reversed(list(super().map(*arguments, **options)))


def test_max_events_counts_selected_events_from_across_the_files_whatever_the_workers_order(tmp_path):
    files = resolve([write_events(tmp_path / f"{n}.root", "hbb", 150, 1, first=150 * n) for n in range(2)])

    def read(pool, most):
        parts = []
        stream = Stream(Loop(pool, Execution(progress=False)), lambda nano: nano.event % 2 == 0)
        cutflow, account = stream.read(files, lambda events, source: (source, len(events)), parts.append, most)
        return parts, cutflow, account["not_drawn"]

    parts, cutflow, not_drawn = read(Pool(), 80)
    assert (parts, cutflow, not_drawn) == read(Backwards(), 80)
    assert sorted(count for _, count in parts) == [20, 60]
    assert len({source for source, _ in parts}) == 2
    assert cutflow["selected"] == 80
    assert cutflow["all"] + not_drawn["events"] == 300
    assert read(Pool(), 1000)[1] == {"all": 300, "selected": 150}
    with pytest.raises(pu.UserError, match="at least 1"):
        read(Pool(), 0)
