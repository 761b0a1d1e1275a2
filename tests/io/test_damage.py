"""A file is blamed for what its bytes cause, and for nothing else."""

import errno
import struct
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from samples import DATA, branches, write, write_events

import coffea_pu as pu
from coffea_pu.io.branches import TreeColumns
from coffea_pu.io.files import find_tree, open_file
from coffea_pu.scoring.archive import read_output


@pytest.fixture(scope="module", params=["TTree", "RNTuple"])
def sound(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    columns = branches(write_events(folder / "all.root", "znunu", 3, 2))
    kept = {name: values for name, values in columns.items() if name.startswith("PFCands")}
    return write(folder / "sound.root", kept, rntuple=request.param == "RNTuple")


def read_branches(path):
    with open_file(str(path)) as file:
        columns = TreeColumns(find_tree(file, str(path))[1], str(path), None, None)
        return [columns[name] for name in list(columns.names)]


def damaged(data, count):
    """Copies with a flipped bit, a stretch overwritten, or the end cut off."""
    rng = np.random.default_rng(0)
    for place in rng.integers(len(data), size=count):
        stretch = min(16, len(data) - place)
        for patch in (bytes([data[place] ^ 1 << int(rng.integers(8))]), bytes(stretch), rng.bytes(stretch)):
            yield data[:place] + patch + data[place + len(patch) :]
        yield data[:place]


def test_damage_at_any_place_is_harmless_or_blamed_on_the_file(sound, tmp_path):
    messages = []
    for data in damaged(sound.read_bytes(), 15):
        (tmp_path / "bad.root").write_bytes(data)
        try:
            read_branches(tmp_path / "bad.root")
        except pu.InputError as error:
            messages.append(str(error))
    assert sum("may be damaged" in message for message in messages) > 5
    assert all("bad.root" in message for message in messages)


def test_a_rename_inside_uproot_stops_a_job_that_skips_bad_files(sound, tmp_path, monkeypatch):
    monkeypatch.delattr("uproot.source.cursor.Cursor.fields")
    with pytest.raises(AttributeError, match="fields"):
        pu.run(sound, tmp_path, {"chs": pu.CHS()}, skip_bad_files=True, report=False, progress=False)


@pytest.mark.parametrize("fault", [AttributeError, ImportError, KeyError, TypeError, ValueError, AssertionError])
def test_a_fault_of_our_own_is_not_blamed_on_the_file(sound, monkeypatch, fault):
    monkeypatch.setattr(TreeColumns, "_load", Mock(side_effect=fault("ours")))
    with pytest.raises(fault) as error:
        read_branches(sound)
    assert not isinstance(error.value, pu.UserError)


def test_an_error_typical_of_damage_is_not_blamed_on_the_file_if_every_file_gives_it(sound, monkeypatch):
    monkeypatch.setattr("uproot.compression._decompress_header_format", struct.Struct("1sxBBBBBBB"))
    with pytest.raises(ValueError, match="unrecognized compression") as error:
        read_branches(sound)
    assert not isinstance(error.value, pu.UserError)


@pytest.mark.parametrize("number", [errno.EACCES, errno.EMFILE])
def test_a_file_that_the_system_will_not_open_is_never_skipped(sound, monkeypatch, number):
    monkeypatch.setattr(Path, "open", Mock(side_effect=OSError(number, "refused")))
    with pytest.raises(pu.UserError, match="may be sound") as error:
        read_branches(sound)
    assert not isinstance(error.value, pu.InputError)


def test_damaged_results_get_one_message(tmp_path):
    refused = 0
    for data in damaged((DATA / "v1/results/histograms.zip").read_bytes(), 15):
        (tmp_path / "bad.zip").write_bytes(data)
        try:
            read_output(tmp_path / "bad.zip")
        except pu.UserError as error:
            refused += "damaged" in str(error)
    assert refused > 30


@pytest.mark.parametrize("fault", [AttributeError, KeyError, ValueError])
def test_a_fault_of_hist_is_not_blamed_on_the_results(monkeypatch, fault):
    monkeypatch.setattr("hist.Hist", Mock(side_effect=fault("changed")))
    with pytest.raises(fault) as error:
        read_output(DATA / "v1/results/histograms.zip")
    assert not isinstance(error.value, pu.UserError)
