import gzip
import json

import pytest
from coffea.dataset_tools import DataGroupSpec

import coffea_pu as pu
from coffea_pu.jobs.fileset import resolve


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name in ("a.root", "b [1].root"):
        (tmp_path / "data" / name).touch()


def found(*files):
    return [(item.dataset, item.path.rpartition("/")[2], item.treename) for item in resolve(files)]


def test_a_file_named_twice_is_counted_once(tmp_path):
    (tmp_path / "link.root").symlink_to("data/a.root")
    (tmp_path / "hard.root").hardlink_to(tmp_path / "data/a.root")
    names = [
        "data/*.root",
        tmp_path / "data/a.root",
        "data/../data/a.root",
        "link.root",
        "hard.root",
        "data/b [1].root",
        f"file://{tmp_path}/link.root",
    ]
    assert found(*names) == [("events", "a.root", None), ("events", "b [1].root", None)]


def test_a_list_as_people_save_it(tmp_path):
    (tmp_path / "data/files.TXT").write_bytes(
        '\ufeff# mine\r\n\r\n  a.root  # good\r\n"data/b [1].root"\r\nroot://host//c.root'.encode()
    )
    assert [name for _, name, _ in found("data/files.TXT")] == ["a.root", "b [1].root", "c.root"]
    assert resolve("data/files.TXT")[0].path == str(tmp_path / "data/a.root")


@pytest.mark.parametrize(
    ("entry", "tree"),
    [
        (["data/a.root"], None),
        ({"files": ["data/a.root"], "treename": "T", "metadata": {"xsec": 1}}, "T"),
        ({"files": {"data/a.root": "T"}}, "T"),
        ({"files": {"data/a.root": {"object_path": "T", "uuid": None}}}, "T"),
        ({"files": {"data/a.root": {"object_path": "T", "steps": [[3, 6], [0, 3]], "num_entries": 6}}}, "T"),
        ({"data/a.root": "T"}, "T"),
        (["data/a.root:T"], "T"),
        ({"files": ["data/a.root"], "metadata": {"xsec": float("nan")}}, None),
    ],
)
def test_every_shape_of_coffeas_fileset(tmp_path, entry, tree):
    (tmp_path / "set.json").write_text(json.dumps({"Z→μμ": entry}, ensure_ascii=False), "utf-8-sig")
    assert found("set.json") == [("Z→μμ", "a.root", tree)]
    (tmp_path / "set.json.gz").write_bytes(gzip.compress((tmp_path / "set.json").read_bytes()))
    assert found("set.json.gz") == found("set.json")


def test_coffeas_own_fileset_classes():
    spec = DataGroupSpec({"z": {"files": {"data/a.root": "T"}, "metadata": {"xsec": 2}}})
    for fileset in (spec, {"z": spec["z"]}):
        assert [(item.dataset, item.treename, item.metadata["xsec"]) for item in resolve(fileset)] == [("z", "T", 2)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": ["data/a.root"],}', "set.json: not valid JSON"),
        (b'{"a": ["data/a.root"], "a": ["x.root"]}', "set.json: the name 'a' is given twice"),
        (b'{"a": {"files": {"a.root": {"steps": [[0, 1]], "num_entries": 6}}}}', "set.json: the steps of a.root"),
        (b'{"a": {"files": {"a.root": {"steps": [], "num_entries": 6}}}}', "set.json: the steps of a.root"),
        (b'{"a": {"files": {"a.root": {"steps": [[0, 3], [0, 3]], "num_entries": 6}}}}', "set.json: the steps of"),
        (b'{"a": {"files": ["a.root"], "metadata": 3}}', "set.json: the metadata"),
        (b'["data/a.root"]', "set.json: not a fileset"),
        (b'{"a": {"file": "data/a.root"}}', "set.json: the dataset 'a' has no list"),
        (b'{"a": ["data/a.root"], "b": ["data/*.root"]}', "a.root is in two datasets"),
        (b'{"a": ["nowhere/*.root"]}', r"nowhere/\*.root: no file matches"),
        ('{"a": []}'.encode("utf-16"), "set.json: not UTF-8"),
    ],
)
def test_a_bad_fileset_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "set.json").write_bytes(content)
    with pytest.raises(pu.UserError, match=cause):
        resolve("set.json")


def test_a_hash_in_a_name_is_no_comment_and_a_list_of_comments_is_refused(tmp_path):
    listed = tmp_path / "list.txt"
    listed.write_text('"/data/run #3.root"  # was a.root\n')
    assert [item.path for item in resolve(listed)] == ["/data/run #3.root"]
    listed.write_text("  # a.root\n")
    with pytest.raises(pu.UserError, match=r"list\.txt: this list names no file"):
        resolve(listed)
