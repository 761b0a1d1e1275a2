"""Whether an error comes from a file's bytes, or from a fault of a library or of this package.

A file that is blamed may be skipped, so any doubt counts for the file. The errors listed here are those that TTree,
RNTuple and MiniAOD files gave when they were cut or overwritten at random places.
"""

import errno
import io
import lzma
import struct
import traceback
import zlib

import awkward as ak
import uproot
from uproot.deserialization import DeserializationError
from uproot.model import UnknownClass

_OF_BYTES_ONLY = (DeserializationError, zlib.error, lzma.LZMAError)
_OF_BAD_NUMBERS = (ValueError, AssertionError, IndexError, OverflowError, NotImplementedError, struct.error)
"""What a wrong size, position or version leads to. These count only within a parser."""

_PARSERS = (
    "uproot.behaviors.RNTuple.",
    "uproot.behaviors.TBranch.basket_to_array",
    "uproot.behaviors.TBranch.chunk_to_basket",
    "uproot.compression.",
    "uproot.containers.",
    "uproot.deserialization.",
    "uproot.dynamic.",
    "uproot.interpretation.",
    "uproot.model.",
    "uproot.models.",
    "uproot.reading.",
    "uproot.source.",
    "uproot.streamers.",
    "coffea_pu.formats.miniaod.schema.",
)
_CALLED_BY_PARSERS = ("numpy.", "awkward.", "fsspec.")
_SIZE_MISMATCHES = ("is less than size of form", "Cursor.skip_after can only be used")
"""The two checks of sizes that raise `TypeError`, which otherwise tells of a call that no longer fits."""


def is_damage(error: Exception) -> bool:
    return _fits_damage(error) and _reads_a_sound_file()


def _fits_damage(error: Exception) -> bool:
    if isinstance(error, _OF_BYTES_ONLY) or type(error).__name__ == "DecompressionError":  # of uproot's codecs
        return True
    if isinstance(error, TypeError):
        return any(text in str(error) for text in _SIZE_MISMATCHES)
    if isinstance(error, AttributeError):  # of an object that the file lacks or misnames; never of a renamed attribute
        is_lost = error.name is not None and (error.obj is None or isinstance(error.obj, UnknownClass))
        return is_lost and _origin(error).startswith("uproot.")
    if isinstance(error, OSError):  # a read past the file's end, or before its start
        return error.errno in (None, errno.EINVAL) and _origin(error).startswith("uproot.source.")
    return isinstance(error, _OF_BAD_NUMBERS) and _origin(error).startswith(_PARSERS)


def _origin(error: Exception) -> str:
    """The module and function that raised it, or that called the array or file library which did."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        if not name.startswith(_CALLED_BY_PARSERS):
            return name
    return ""


def _reads_a_sound_file() -> bool:
    """A broken installation can raise the errors of a damaged file, but then does so for every file."""
    columns = {"pt": ak.Array([[1.0] * 100, []])}
    stream = io.BytesIO()
    try:
        with uproot.recreate(stream) as written:
            written.mktree("ttree", {"pt": "var * float64"}).extend(columns)
            written.mkrntuple("rntuple", columns)
            data = stream.getvalue()
        with uproot.open(io.BytesIO(data)) as file:
            return all(file[name]["pt"].array().to_list() == columns["pt"].to_list() for name in ("ttree", "rntuple"))
    except Exception:  # whatever it is, the file in question is not to blame
        return False
