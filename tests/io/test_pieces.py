"""A large chunk under coffea's Runner, which the processor takes a piece at a time."""

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory, PFNanoAODSchema
from samples import branches, with_value, write

import coffea_pu as pu
from coffea_pu import formats
from coffea_pu.errors import EventError
from coffea_pu.io import pieces

pytestmark = pytest.mark.filterwarnings("ignore:::coffea")  # its schema lists the collections that a file lacks
JOB = pu.PileupProcessor({"chs": pu.CHS()}, lambda nano: nano.event % 3 > 0, lambda nano: nano.event / 4)


def chunk(path, schema=BaseSchema, start=2):
    metadata = {"filename": str(path), "treename": "Events", "entrystart": start, "entrystop": 40}
    return NanoEventsFactory.from_root(
        {str(path): "Events"}, schemaclass=schema, entry_start=start, metadata=metadata
    ).events()


@pytest.fixture
def small(monkeypatch):
    """Call it to make the pieces about ten events long. It gives the lengths of the jagged reads from then on."""

    def shrink():
        lengths, read = [], uproot.TBranch.array

        def array(branch, *arguments, **options):
            if branch.name.startswith("PFCands"):
                lengths.append(options["entry_stop"] - options["entry_start"])
            return read(branch, *arguments, **options)

        monkeypatch.setattr(pieces, "PARTICLES", 10_000)
        monkeypatch.setattr(uproot.TBranch, "array", array)
        return lengths

    return shrink


def assert_same(found, expected):
    assert [name for name, each in expected.items() if isinstance(each, hist.Hist) and found[name] != each] == []
    assert (found["cutflow"], found["sumw"]) == (expected["cutflow"], expected["sumw"])


@pytest.mark.parametrize("schema", [BaseSchema, PFNanoAODSchema])
@pytest.mark.parametrize("change", [lambda nano: nano, lambda nano: nano[(nano.event < 9) | (nano.event > 30)]])
def test_no_branch_is_read_for_more_than_a_piece_and_the_output_is_the_same(sample, small, schema, change):
    expected = JOB.process(change(chunk(sample, schema)))
    lengths = small()
    assert_same(JOB.process(change(chunk(sample, schema))), expected)
    assert 5 < max(lengths) < 15


@pytest.mark.parametrize(
    "change",
    [
        lambda nano: ak.with_field(nano, 2 * nano.PFCands_pt, "PFCands_pt"),
        lambda nano: ak.with_field(nano, nano.PFCands_mass, "PFCands_pt"),
        lambda nano: nano[5:],
        lambda nano: nano[np.r_[0:38, 3]],
        lambda nano: ak.mask(nano, nano.event != 7),
    ],
)
def test_events_that_were_changed_are_cut_up_as_they_are(sample, small, change):
    expected = JOB.process(change(chunk(sample)))
    small()
    assert len(list(pieces.pieces(change(chunk(sample)), formats.measure))) > 2
    assert_same(JOB.process(change(chunk(sample))), expected)


def test_an_error_in_a_later_piece_names_the_entry_in_the_file(sample, small, tmp_path):
    columns = branches(sample)
    path = write(tmp_path / "n.root", columns | {"PFCands_pt": with_value(columns["PFCands_pt"], 33, 0, -1)})
    small()
    with pytest.raises(pu.InputError, match=r"n\.root, entry 33"):
        JOB.process(chunk(path))


def test_an_event_that_a_method_refuses_is_named_by_its_entry(sample):
    def refuse(events):
        raise EventError("too dense", 3)

    with pytest.raises(pu.InputError, match=r"z\.root, entry 7: too dense"):
        pu.PileupProcessor({"own": refuse}, JOB.selection).process(chunk(sample))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_running_out_of_memory_names_the_file_and_the_largest_event(sample, library):
    def greedy(events):
        return __import__(library).empty(1 << 56)

    counts = pu.read(sample, 2).flat.counts
    where = rf"z\.root, entries 2 to 39, with up to {counts.max()} particles \(entry {counts.argmax() + 2}\)"
    with pytest.raises(pu.UserError, match=f"{where}: out of memory") as error:
        pu.PileupProcessor({"own": greedy}).process(chunk(sample))
    assert not isinstance(error.value, pu.InputError)  # which would be skipped


@pytest.mark.parametrize("method", [pu.GNN(), pu.GNN("paper"), pu.Puppi()], ids=["default", "paper", "puppi"])
def test_an_event_past_the_limit_on_pairs_is_refused_by_its_entry(tmp_path, method):
    count = 70_000
    neutral = np.arange(count) % 2
    values = {"pt": 50.0, "eta": 0.5, "phi": 0.5, "mass": 0.0, "charge": 1 - neutral, "pdgId": 211, "fromPV": 3}
    columns = {f"PFCands_{name}": ak.unflatten(np.full(count, value), [5, count - 5]) for name, value in values.items()}
    with pytest.raises(pu.InputError, match=r"dense\.root, entry 1: the event is too dense"):
        pu.run(write(tmp_path / "dense.root", columns), tmp_path / "out", {"own": method}, progress=False)
