"""Friends that line up with NanoAOD, and `attach`."""

import json
import shutil
import subprocess
import warnings

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory
from samples import DATA, as_data, branches, cli, flat, nanoaod_of, write, write_events

import coffea_pu as pu
from coffea_pu.jobs.sinks import aligned

pytestmark = pytest.mark.filterwarnings("ignore:::coffea")  # its schema lists the collections that a file lacks
METHODS = {"gnn": pu.GNN(), "puppi": pu.Puppi()}
SHUFFLED = np.random.default_rng(0).permutation(60)
SKIMS = {"a": SHUFFLED[:25], "b": SHUFFLED[25:40], "none": SHUFFLED[:0]}


def read(path):
    if path.suffix == ".parquet":
        return ak.from_parquet(path)
    with uproot.open(path) as file:
        return file["Events"].arrays()


def nano(path, schema=NanoAODSchema, **options):
    return NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=schema, **options).events()


def without_file(events):
    return ak.zip({name: events[name].to_numpy() for name in ("run", "luminosityBlock", "event")})


def weigh(parents, output, nanoaods, **options):
    return pu.write_weights(parents, output, METHODS, align=nanoaods, radius=0.4, progress=False, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three parents of 20 events, shuffled skims across them, and their friends."""
    folder = tmp_path_factory.mktemp("friends")
    columns = as_data(branches(write_events(folder / "all.root", "hbb", 60, 5)))
    columns["event"] = columns["event"].to_numpy().astype(np.uint64) * 2**40  # whose bytes end in zeros
    events = pu.read(write(folder / "all.root", columns))
    for number in range(3):
        write(folder / f"parent{number}.root", {name: values[number::3] for name, values in columns.items()})
    for name, entries in SKIMS.items():
        write(folder / f"nano_{name}.root", nanoaod_of(events[entries]))
    weigh(str(folder / "parent*.root"), folder / "friends", str(folder / "nano_*.root"), chunksize=7)
    return folder


@pytest.fixture
def parents(folder):
    return sorted(folder.glob("parent*.root"))


def assert_lined_up(friend, folder, entries):
    events = pu.read(folder / "all.root")[entries]
    assert (friend.event.tolist(), friend.entry.tolist()) == (events.event.tolist(), list(range(len(entries))))
    for name, method in METHODS.items():
        np.testing.assert_allclose(friend[f"{name}MET_pt"], pu.met(events, method).pt, rtol=1e-4)
        jets = pu.jets(events, method, 0.4, min_pt=10)
        np.testing.assert_allclose(flat(friend[f"{name}Jet_pt"]), flat(jets.pt), rtol=1e-4)


@pytest.mark.parametrize("name", SKIMS)
def test_a_shuffled_skim_across_several_parents_lines_up(folder, name):
    friend = read(folder / f"friends/nano_{name}.weights.root")
    assert_lined_up(friend, folder, SKIMS[name])
    weights = pu.GNN()(pu.read(folder / "all.root")[SKIMS[name]])
    np.testing.assert_allclose(flat(friend.gnn_weight), flat(weights), atol=1e-5)


def test_each_jet_has_the_index_of_the_nearest_stored_one(folder):
    events = pu.attach(nano(folder / "nano_a.root"), folder / "friends")
    nearest = events.gnnJet.nearest(events.Jet, threshold=0.4)
    index = ak.mask(events.gnnJet.jetIdx, events.gnnJet.jetIdx >= 0)
    assert events.Jet.pt[index].tolist() == nearest.pt.tolist()
    assert {-1, 0, 1} <= set(flat(events.gnnJet.jetIdx))


def test_a_friend_opens_as_nanoaod_and_marks_what_the_selection_left_out(folder, parents, tmp_path):
    cut = {"selection": lambda nano: nano.event > 30 * 2**40, "particles": False}
    weigh(parents, tmp_path / "aligned", folder / "nano_a.root", **cut)
    weigh(folder / "all.root", tmp_path / "plain", None, **cut)
    for path, entries in {"aligned/nano_a": SKIMS["a"], "plain/all": np.arange(60)}.items():
        events = nano(tmp_path / f"{path}.weights.root")
        assert events.event.tolist() == ((entries + 1) * 2**40).tolist()
        assert events.coffeaPU.selected.tolist() == (entries >= 30).tolist() == np.isfinite(events.gnnMET.pt).tolist()
        assert ak.sum(ak.num(events.gnnJet[entries < 30])) == 0
        assert "gnn" not in events.fields


def test_small_blocks_parquet_and_workers_give_the_same_rows(folder, parents, tmp_path, monkeypatch):
    monkeypatch.setattr(aligned, "_BLOCK_BYTES", 10_000)
    weigh(parents, tmp_path, folder / "nano_a.root", format="parquet", workers=2)
    assert_lined_up(read(tmp_path / "nano_a.weights.parquet"), folder, SKIMS["a"])
    found, expected = (pu.attach(nano(folder / "nano_a.root")[9:20], each) for each in (tmp_path, folder / "friends"))
    assert found.gnnJet.jetIdx.tolist() == expected.gnnJet.jetIdx.tolist()


def test_missing_and_repeated_events_are_refused_before_any_weight_is_computed(folder, parents, tmp_path):
    def never(events):
        raise AssertionError

    def refused(inputs, nanoaods, message):
        with pytest.raises(pu.UserError, match=message):
            pu.write_weights(inputs, tmp_path / "out", {"m": never}, align=nanoaods, skip_bad_files=True)
        assert not list(tmp_path.glob("out/*.root"))

    entry = int(np.argmax(SKIMS["a"] % 3 == 2))
    missing = rf"nano_a\.root, entry {entry}: run 300001, luminosity block 1, event {(SKIMS['a'][entry] + 1) << 40} is"
    refused(parents[:2], folder / "nano_a.root", missing)
    refused(
        [*parents, folder / "all.root"], folder / "nano_a.root", r"occur twice: in .*parent.\.root.* in .*all\.root"
    )
    twice = write(tmp_path / "twice.root", nanoaod_of(pu.read(folder / "all.root")[[3, 4, 3]]))
    refused(parents, twice, r"twice\.root, entry 0 and in .*twice\.root, entry 2")
    refused([*parents, folder / "nano_b.root"], folder / "nano_a.root", "Quote the glob")
    refused(parents, [], "No input files")
    refused({"x": parents}, {"y": [twice]}, "Give a dataset the same name")


def test_filesets_line_up_dataset_by_dataset_although_their_numbers_repeat(tmp_path):
    parents = {name: [write_events(tmp_path / f"{name}.root", name, 6, 2)] for name in ("hbb", "znunu")}
    events = {name: pu.read(files[0])[::-1] for name, files in parents.items()}
    nanoaods = {name: [write(tmp_path / f"nano_{name}.root", nanoaod_of(each))] for name, each in events.items()}
    weigh(parents, tmp_path / "friends", nanoaods)
    for name, [path] in nanoaods.items():
        found = pu.attach(nano(path)[1:], tmp_path / "friends").gnnMET.pt
        np.testing.assert_allclose(found, pu.met(events[name][1:], pu.GNN()).pt, rtol=1e-4)
    joined = ak.concatenate([nano(path)[:2] for [path] in nanoaods.values()])
    for unknown in (without_file(nano(path)), joined):
        with pytest.raises(pu.UserError, match="Simulated files share their event numbers"):
            pu.attach(unknown, tmp_path / "friends")

    parents["hbb"][0].unlink()
    assert len(weigh(parents, tmp_path / "friends", nanoaods, skip_bad_files=True)["earlier_files"]) == 1
    assert len(pu.attach(nano(nanoaods["hbb"][0]), tmp_path / "friends").gnnMET) == 6


def test_a_rerun_does_only_what_is_missing(folder, parents, tmp_path, monkeypatch):
    nanoaods = str(folder / "nano_*.root")
    with monkeypatch.context() as patch:
        patch.setattr(aligned, "_completed", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            weigh(parents, tmp_path, nanoaods)
    assert weigh(parents, tmp_path, nanoaods, chunksize=3)["reused_events"] == 40
    assert not list(tmp_path.rglob("*.arrow"))
    assert weigh(parents, tmp_path, nanoaods)["reused_events"] == 40
    (tmp_path / "nano_b.weights.root").write_bytes(b"cut")
    summary = weigh(parents, tmp_path, nanoaods)
    assert (summary["reused_events"], summary["processed_events"], summary["events"]) == (0, 40, 40)
    assert_lined_up(read(tmp_path / "nano_b.weights.root"), folder, SKIMS["b"])


def test_a_skipped_parent_costs_only_the_friends_that_need_it(folder, parents, tmp_path):
    first = write(
        tmp_path / "first.root", nanoaod_of(pu.read(folder / "all.root")[[n for n in SKIMS["b"] if n % 3 < 2]])
    )
    inputs = [*parents[:2], tmp_path / "gone.root"]
    summary = weigh(inputs, tmp_path / "out", [first, folder / "nano_a.root"], skip_bad_files=True)
    assert list(summary["files"].values()) == ["first.weights.root"]
    assert [entry["file"].rpartition("/")[2] for entry in summary["skipped"]] == ["gone.root", "nano_a.root"]


def test_the_command_takes_globs_and_repeats(folder, tmp_path):
    options = ["--align", folder / "nano_[a].root", "--align", folder / "nano_b.root", "--no-particles"]
    done = cli("weights", folder / "parent*.root", "-o", tmp_path, "--method", "chs", *options)
    assert "Wrote 2 file(s)" in done.stdout, done.stderr
    assert "chs_weight" not in read(tmp_path / "nano_b.weights.root").fields


CHOICES = {
    "all": lambda events: events,
    "slice": lambda events: events[3:11],
    "mask": lambda events: events[events.event % 3 == 0],
    "reversed": lambda events: events[::-1],
    "nothing": lambda events: events[:0],
    "ak.mask": lambda events: ak.mask(events, events.event % 3 == 0),
    "no file": lambda events: without_file(events)[::2],
}


@pytest.mark.parametrize("mode", ["virtual", "eager"])
@pytest.mark.parametrize("choice", CHOICES)
def test_attach_gives_each_event_its_own_row(folder, tmp_path, choice, mode):
    moved = shutil.copy(folder / "nano_a.root", tmp_path / "moved.root")
    events = pu.attach(CHOICES[choice](nano(moved, mode=mode, entry_start=2)), folder / "friends")
    friend = read(folder / "friends/nano_a.weights.root")
    expected = dict(zip(friend.event.tolist(), friend[["gnnJet_pt", "gnnMET_pt"]].tolist(), strict=True))
    for number, jets, met in zip(
        *(each.tolist() for each in (events.event, events.gnnJet.pt, events.gnnMET.pt)), strict=True
    ):
        assert number is None or {"gnnJet_pt": jets, "gnnMET_pt": met} == expected[number]


class Analysis(processor.ProcessorABC):
    def __init__(self, folder):
        self.folder = folder

    def process(self, events):
        events = pu.attach(events[ak.num(events.Jet) > 0], self.folder)
        apart = events.gnnMET.delta_phi(events.Jet[:, 0])
        return {
            "met": dict(zip(events.event.tolist(), events.gnnMET.pt.tolist(), strict=True)),
            "apart": apart.tolist(),
        }

    def postprocess(self, accumulator):
        return accumulator


def test_attach_works_under_the_runner(folder):
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=6)
    with warnings.catch_warnings(action="ignore"):
        out = runner(
            {"d": [str(folder / f"nano_{name}.root") for name in "ab"]}, Analysis(folder / "friends"), treename="Events"
        )
    events = pu.read(folder / "all.root")
    expected = dict(zip(events.event.tolist(), pu.met(events, pu.GNN()).pt, strict=True))
    assert len(out["met"]) == len(out["apart"]) > 30
    assert out["met"] == pytest.approx({number: expected[number] for number in out["met"]}, rel=1e-4)


def test_attach_refuses_another_files_friend(folder, tmp_path):
    with pytest.raises(pu.UserError, match=r"holds no friend of .*all\.root"):
        pu.attach(nano(folder / "all.root"), folder / "friends")
    with pytest.raises(pu.UserError, match=r"no summary\.json"):
        pu.attach(nano(folder / "nano_a.root"), tmp_path)
    copy = shutil.copytree(folder / "friends", tmp_path / "friends")
    shutil.copy(copy / "nano_a.weights.root", copy / "nano_b.weights.root")
    with pytest.raises(pu.UserError, match=r"nano_b\.weights\.root has run 300001, .* nowhere"):
        pu.attach(nano(folder / "nano_b.root"), copy)


def test_a_released_friend_attaches_to_its_whole_input(tmp_path):
    source = DATA / "v1/detector.root"
    shutil.copy(DATA / "0.2.0/detector.weights.root", tmp_path)
    summary = {"format_version": 1, "files": {str(source): "detector.weights.root"}, "earlier_files": {}}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    events = nano(source, BaseSchema)
    assert pu.attach(events, tmp_path).gnnMET.pt.tolist() == read(tmp_path / "detector.weights.root").gnnMET_pt.tolist()
    with pytest.raises(pu.UserError, match="no event numbers"):
        pu.attach(events[::-1], tmp_path)


@pytest.mark.skipif(not shutil.which("root"), reason="needs ROOT on the PATH, as in Delphes' environment")
def test_rdataframe_reads_the_pair(folder):
    macro = f"""
        TChain events("Events"), weights("Events");
        events.Add("{folder}/nano_a.root"); weights.Add("{folder}/friends/nano_a.weights.root");
        events.AddFriend(&weights, "pu");
        ROOT::RDataFrame frame(events);
        std::cout << *frame.Filter("event == pu.event").Define("ht", "Sum(gnnJet_pt)").Sum("ht") << std::endl;
    """
    done = subprocess.run(["root", "-b", "-l", "-q", "-e", macro.replace("\n", " ")], capture_output=True, text=True)
    expected = ak.sum(read(folder / "friends/nano_a.weights.root").gnnJet_pt)
    assert float(done.stdout.split()[-1]) == pytest.approx(expected, rel=1e-4), done.stderr
