"""The decoder, on bytes that are built here."""

import struct
import uuid
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest

import coffea_pu as pu
from coffea_pu.formats.miniaod import behaviours, products, tables, triggers
from coffea_pu.formats.miniaod.streamers import Cursor, Streamers, Undecodable

MEMBER_WISE = 0x4009
CHECKSUM = 0xABCD


def element(name, typename, code, **members):
    members = {"fArrayLength": 0, "fTitle": ""} | members
    return SimpleNamespace(
        name=name, typename=typename, fType=code, member=members.get, has_member=members.__contains__
    )


def streamer(*elements, checksum=0):
    return SimpleNamespace(elements=elements, member={"fCheckSum": checksum}.get)


STREAMERS = {
    "State": {10: streamer(element("pt", "Double32_t", 9), element("id", "int", 3))},
    "Base": {3: streamer(element("state", "State", 62))},
    "pair<string,float>": {
        1: streamer(element("first", "string", 500), element("second", "float", 5), checksum=CHECKSUM)
    },
    "Lepton": {
        7: streamer(
            element("Base", "BASE", 0, fBaseVersion=3),
            element("ip", "float", 5, fArrayLength=2),
            element("link", "State*", 69),
            element("ids", "vector<pair<string,float> >", 500),
            element("bits", "unsigned long", 14),
        )
    },
    "edm::HLTPathStatus": {10: streamer(element("status_", "unsigned short", 12))},
    "edm::HLTGlobalStatus": {10: streamer(element("paths_", "vector<edm::HLTPathStatus>", 500))},
    "edm::Hash<1>": {11: streamer(element("hash_", "string", 500))},
    "edm::ParameterSetBlob": {10: streamer(element("pset_", "string", 500))},
    "edm::TriggerResults": {
        11: streamer(
            element("edm::HLTGlobalStatus", "BASE", 0, fBaseVersion=10), element("psetid_", "edm::Hash<1>", 62)
        )
    },
}


def block(version, *contents):
    body = struct.pack(">H", version) + b"".join(contents)
    return struct.pack(">I", 0x40000000 | len(body)) + body


def string(text):
    return (bytes([len(text)]) if len(text) < 255 else struct.pack(">BI", 255, len(text))) + text


def ids(count):
    one = struct.pack(">I", 2) + block(9, string(b"loose"), string(b"t" * 300)) + struct.pack(">2f", 1, 0)
    return block(MEMBER_WISE, struct.pack(">HI", 0, CHECKSUM), one * count)


def leptons(*pts, extra=b"", version=7):
    count = len(pts)
    members = [
        *(block(10, struct.pack(">fi", pt, 13)) for pt in pts),
        struct.pack(">2f", 0.5, 0.25) * count,
        struct.pack(">I", 0) * count,
        ids(count),
        struct.pack(">Q", 2**40) * count,
    ]
    return block(MEMBER_WISE, struct.pack(">HI", version, count), *members * bool(count), extra)


class Branch:
    """As much of uproot's as the reader uses."""

    def __init__(self, name, entries, branches=(), **members):
        self.name, self.entries, self.branches, self.member = name, entries, branches, members.get
        self.num_entries = len(entries)

    def array(self, interpretation=None, entry_start=None, entry_stop=None, **options):
        entries = self.entries[entry_start:entry_stop]
        if not isinstance(self.entries[0], bytes):
            return np.array(entries) if options.get("library") == "np" else ak.Array(entries)
        return ak.unflatten(np.frombuffer(b"".join(entries), "u1"), list(map(len, entries)))


class Tree(dict):
    def __init__(self, *branches, parameter_sets=()):
        super().__init__({branch.name: branch for branch in branches})
        self.num_entries = branches[0].num_entries
        blobs = {"IdToParameterSetsBlobs": Branch("blobs", list(parameter_sets))}
        self.file = SimpleNamespace(
            fUUID=uuid.uuid4().bytes,
            fEND=0,
            streamers=STREAMERS,
            root_directory={"ParameterSets": blobs} if parameter_sets else {},
        )

    def keys(self, recursive):
        return list(self)


def product(*branches):
    return products.Product(products.TreeColumns(Tree(*branches), "m.root", None, None), "leptons")


def unsplit(*entries):
    return product(Branch("leptons.obj", entries, fClassName="edm::Wrapper<vector<Lepton> >"))


def test_an_unsplit_product_is_read_through_bases_arrays_pointers_and_pairs():
    read = unsplit(leptons(30, 20), leptons(), leptons(10))
    assert (read.counts.tolist(), read.numbers("state.pt").tolist()) == ([2, 0, 1], [30, 20, 10])
    assert (read.numbers("bits").tolist(), read.numbers("ip").tolist()) == ([2**40] * 3, [[0.5, 0.25]] * 3)
    assert read.values("ids.first") == [[b"loose", b"t" * 300]] * 3


def test_a_split_product_gives_the_same():
    members = [
        Branch("leptons.obj.state.pt", [[30.0, 20.0], [], [10.0]]),
        Branch("leptons.obj.ids", [ids(2), ids(0), ids(1)], fClassName="Lepton", fClassVersion=7),
    ]
    read = product(Branch("leptons.obj", [2, 0, 1], members), *members)
    assert read.numbers("state.pt").tolist() == [30, 20, 10]
    assert np.array_equal(read.values("ids.second"), [[1, 0]] * 3)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (leptons(30, extra=b"\0"), "its streamer leads to byte"),
        (leptons(30) + b"\0", "the entry ends at byte"),
        (leptons(30)[:-1], "bytes are expected"),
        (leptons(30, version=8), "no streamer for version 8 of Lepton"),
        (block(9, struct.pack(">I", 0)), "not written member-wise"),
    ],
    ids=["longer", "trailing", "cut", "version", "object-wise"],
)
def test_what_does_not_end_on_the_last_byte_is_an_error_with_file_and_product(entry, cause):
    message = rf"m\.root: cannot decode leptons: .*{cause}"
    with pytest.raises(pu.InputError, match=message), products.decoding("m.root", "leptons"):
        unsplit(entry).numbers("state.pt")


def test_no_cut_or_changed_byte_gives_any_other_error():
    entry = leptons(30, 20)
    for place in range(len(entry)):
        for damaged in (entry[:place], entry[:place] + b"\x7f" + entry[place + 1 :]):
            try:
                _, starts = Cursor(damaged, Streamers(STREAMERS)).locate("vector<Lepton>")
                for name in ("state", "ids"):
                    Cursor(damaged, Streamers(STREAMERS), starts[name][1]).values(starts[name][0], 2)
            except Undecodable:
                continue
            assert len(damaged) == len(entry)


def test_the_bits_of_a_muons_selectors_are_nanoaods_fields():
    streamers = Streamers({"reco::Muon": {1: streamer(element("selectors_", "unsigned long", 14))}})
    fields = tables.TABLES["patMuons_slimmedMuons__"](streamers)["Muon"].fields
    stored = SimpleNamespace(numbers=lambda path: np.array([0b1011 | 0b111 << 6, 1 << 13 | 1 << 24], np.uint64))
    found = {name: fields[name].compute(stored).tolist() for name in ("mediumId", "tightId", "softId", "pfIsoId")}
    assert found == {"mediumId": [1, 0], "tightId": [1, 0], "softId": [0, 1], "pfIsoId": [3, 1]}
    assert "tightId" not in tables.TABLES["patMuons_slimmedMuons__"](Streamers({}))["Muon"].fields


def key(number):
    return block(11, block(9, string(bytes([number]) * 16)))


def in_hex(*paths):
    return b"<@trigger_paths=+s({" + b",".join(path.encode().hex().upper().encode() for path in paths) + b"})>"


def as_text(*paths):
    return b"<@trigger_paths=+z({" + b",".join(b"\0" + path.encode() + b"\0" for path in paths) + b"})>"


def results(process, *entries):
    def entry(menu, states):
        paths = block(MEMBER_WISE, struct.pack(f">HI{len(states)}H", 10, len(states), *states))
        return block(11, block(10, paths), key(menu))

    name, wrapper = f"{triggers.RESULTS}{process}.", "edm::Wrapper<edm::TriggerResults>"
    return Branch(f"{name}obj", [entry(*each) for each in entries], fClassName=wrapper)


MENUS = [
    in_hex("HLT_IsoMu20_v2", "HLT_Old_v1", "HLTriggerFinalPath"),
    as_text("HLT_New_v1", "HLT_IsoMu20_v3"),
    in_hex("HLT_OfAnotherFile_v1"),
    in_hex("Flag_goodVertices", "Flag_early"),
    in_hex("Flag_goodVertices"),
    b"<@trigger_paths=+P(0123)>",
]
PARAMETER_SETS = [key(number) + block(10, block(9, string(text))) for number, text in enumerate(MENUS)]
PASS, FAIL = 0b1101, 0b1110  # the higher bits tell the module that decided


def paths_of(group, *branches, start=0, parameter_sets=PARAMETER_SETS):
    tree = Tree(*branches, parameter_sets=parameter_sets)
    packed = triggers.Triggers(tree, "m.root").packed(group, start, tree.num_entries)
    packed = ak.with_parameter(ak.with_name(packed, behaviours.PACKED_PATHS), "group", group)
    events = ak.zip({group: packed}, depth_limit=1, with_name="NanoEvents", behavior=behaviours.behavior)
    return ak.with_parameter(events, "metadata", {"filename": "m.root"})


TWO_RUNS = results("HLT", (0, [PASS, PASS, PASS]), (0, [FAIL, 0, PASS]), (1, [PASS, PASS]))


def test_a_menu_can_change_within_a_file_and_a_path_fails_where_it_is_not_in_it():
    expected = {"IsoMu20": [True, False, True], "Old": [True, False, False], "New": [False, False, True]}
    for start in (0, 2):
        paths = paths_of("HLT", TWO_RUNS, start=start).HLT
        assert {name: paths[name].to_list() for name in paths.fields} == {k: v[start:] for k, v in expected.items()}


def test_of_two_processes_with_one_filter_the_later_counts():
    flags = paths_of("Flag", results("RECO", (3, [PASS, PASS])), results("PAT", (4, [FAIL]))).Flag
    assert flags.to_list() == [{"goodVertices": False, "early": True}]


def test_paths_are_found_in_masked_mixed_and_single_events():
    events = paths_of("HLT", TWO_RUNS)
    assert ak.mask(events, [True, False, True]).HLT.IsoMu20.to_list() == [True, None, True]
    assert events[::-1]["HLT", "New"].to_list() == [True, False, False]
    assert (events[2].HLT.New, events[:0].HLT.New.to_list()) == (True, [])
    mixed = ak.concatenate([events, paths_of("HLT", results("HLT", (2, [PASS])))])
    assert mixed.HLT.OfAnotherFile.to_list() == [False, False, False, True]


def test_a_trigger_that_the_file_lacks_is_a_clear_error():
    paths = paths_of("HLT", TWO_RUNS).HLT
    with pytest.raises(pu.UserError, match=r"m\.root: it has no HLT_IsoMu24\. The nearest are IsoMu20"):
        _ = paths.IsoMu24
    assert not hasattr(paths, "OfAnotherFile")


@pytest.mark.parametrize(
    ("entry", "parameter_sets", "cause"),
    [
        ((0, [PASS]), PARAMETER_SETS, "TriggerResults__HLT: it has 1 verdicts for 3 paths"),
        ((9, [PASS]), PARAMETER_SETS, "TriggerResults__HLT: the names of its paths are not in"),
        ((0, [PASS]), (), "ParameterSets, which names the triggers, is missing"),
    ],
)
def test_verdicts_without_their_names_are_refused(entry, parameter_sets, cause):
    with pytest.raises(pu.InputError, match=rf"m\.root: .*{cause}"):
        paths_of("HLT", results("HLT", entry), parameter_sets=parameter_sets)
