"""The stored form of a processor's output."""

import errno
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import hist
import numpy as np
import uhi.io

from coffea_pu import private
from coffea_pu.errors import UserError
from coffea_pu.physics import regions
from coffea_pu.scoring.sums import Sparse, as_kept

FORMAT_VERSION = 1
HISTOGRAMS = "histograms.zip"
_INDEX = "index.json"
_REFERENCE = "reference/"
# What zipfile, json and numpy raise for bad bytes. A zip entry with a wrong flag or method gives a RuntimeError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, OSError, RuntimeError, ValueError)


def write_output(path: Path, output: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    """Store a processor's output as a zip of histograms in the Unified Histogram Interface's format."""
    kept = as_kept(output)
    hists = {name: value for name, value in kept.items() if isinstance(value, hist.Hist | Sparse)}
    counts = {name: value for name, value in kept.items() if name not in hists and name != "reference"}
    hists |= {_REFERENCE + name: value for name, value in as_kept(kept.get("reference", {})).items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        index = {"format_version": FORMAT_VERSION, "histograms": list(hists), "counts": counts, "about": about}
        archive.writestr(_INDEX, json.dumps(index))
        for name, histogram in hists.items():
            _write_hist(archive, name, histogram.dense() if isinstance(histogram, Sparse) else histogram)


def _write_hist(archive: zipfile.ZipFile, name: str, histogram: hist.Hist) -> None:
    """As `uhi.io.zip.write`, which before uhi 1.2 gives the edges of all a histogram's axes one name."""
    described = private.to_uhi(histogram)
    parts = {"storage": described["storage"], **{f"axis_{n}": axis for n, axis in enumerate(described["axes"])}}
    for place, part in parts.items():
        for key in uhi.io.ARRAY_KEYS & part.keys():
            values, part[key] = part[key], f"{name}_{place}_{key}.npy"
            with archive.open(part[key], "w") as stream:
                np.save(stream, values)
    archive.writestr(f"{name}.json", json.dumps(described))


def read_output(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The output and the `about` that `write_output` stored. Nothing in the file is run."""
    index, described = _unpacked(path)
    output = {"reference": {}, **index["counts"]}
    for name, description in described.items():
        home = output["reference"] if name.startswith(_REFERENCE) else output
        histogram = _growing(hist.Hist(description))
        home[_name_by_meaning(name.removeprefix(_REFERENCE), histogram)] = histogram
    return output, index["about"]


def _unpacked(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The index, and each histogram's description. Only what fails here is blamed on the file."""

    def with_arrays(part: dict[str, Any]) -> dict[str, Any]:
        names = {key: part[key] for key in uhi.io.ARRAY_KEYS if isinstance(part.get(key), str)}
        return part | {key: np.load(io.BytesIO(archive.read(name))) for key, name in names.items()}

    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if not isinstance(index, dict) or not isinstance(index["format_version"], int):
                raise ValueError("it has no format version")
            if index["format_version"] <= FORMAT_VERSION:
                texts = {name: archive.read(f"{name}.json") for name in index["histograms"]}
                described = {name: json.loads(text, object_hook=with_arrays) for name, text in texts.items()}
                return {key: index[key] for key in ("counts", "about")}, described
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a position that is wrong
            raise UserError(f"{path}: cannot be read ({error.strerror})") from error
        raise UserError(f"{path}: not results of coffea-pu, or damaged ones ({error})") from error
    raise UserError(f"{path}: results format {index['format_version']} is newer than this coffea-pu. Upgrade it.")


def _name_by_meaning(name: str, stored: hist.Hist) -> str:
    """A histogram that is split at the tracker's end must not add to one that is split at a fixed |η|."""
    if name in regions.BY_TRACKER and stored.axes["region"].label == regions.TRACKER_AXIS_LABEL:
        return regions.BY_TRACKER[name]
    return name


def _growing(stored: hist.Hist) -> hist.Hist:
    """The stored form forgets that the dataset and method axes grow, which adding needs."""
    leading = (hist.axis.StrCategory(list(a), name=a.name, label=a.label, growth=True) for a in stored.axes[:2])
    return hist.Hist(*leading, *stored.axes[2:], storage="weight", data=stored.view(flow=True))
