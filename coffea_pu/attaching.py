"""Adding the collections of friend files to NanoEvents: `attach`."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from coffea.nanoevents.util import key_to_tuple

from coffea_pu import private
from coffea_pu.credentials import public_address
from coffea_pu.errors import UserError
from coffea_pu.formats.friends import columns, numbers
from coffea_pu.formats.friends.reading import Friend, Listing
from coffea_pu.io import lazy
from coffea_pu.io.branches import flatten
from coffea_pu.io.files import open_file
from coffea_pu.physics import behaviours
from coffea_pu.record.events import NUMBERS, is_data
from coffea_pu.record.particles import Array


class _Origin(NamedTuple):
    """The file that some events were read from, and a range of entries that holds them all."""

    path: str
    uuid: str
    entries: Callable[[int], tuple[int, int]]
    """From the number of the file's entries."""


class _Rows(NamedTuple):
    """Some rows of a friend, counted from `start`."""

    friend: Friend
    start: int
    stop: int
    chosen: Array | slice

    def read(self, name: str) -> ak.Array:
        return self.friend.read(name, self.start, self.stop)[self.chosen]


def attach(nano: ak.Array, folder: str | Path) -> ak.Array:
    """The same events with the collections of their friend file, such as `gnnJet` and `gnnMET`.

    Jets and MET have coffea's behaviours. `coffeaPU.selected` is false for an event that the selection of `weights`
    left out. Each column is read when it is first used. An event whose numbers the friend lacks is an error.

    Args:
        nano: NanoEvents of one file, from a `Runner`, a `NanoEventsFactory` or dask-awkward. They may be sliced or
            masked.
        folder: The folder that `weights` wrote, or its `root://` or `https://` address. The workers must reach it.

    Example:
        >>> from coffea.nanoevents import BaseSchema, NanoEventsFactory
        >>> summary = pu.write_weights("znunu.root", "friends", particles=False, progress=False)
        >>> nano = NanoEventsFactory.from_root({"znunu.root": "Events"}, schemaclass=BaseSchema).events()
        >>> len(pu.attach(nano[:5], "friends").gnnMET.pt)
        5
    """
    if not (lazy.is_lazy(nano) or isinstance(nano, ak.Array)):
        raise UserError(f"attach takes NanoEvents, but got {type(nano).__name__}. For one event, give a slice.")
    listing = Listing.of(folder)
    added = _on_dask(nano, listing) if lazy.is_lazy(nano) else _collections(nano, listing, _origin(nano))
    if taken := [name for name in added.fields if name in nano.fields and name != columns.FLAGS]:
        raise UserError(f"The events already have {taken[0]}, which {folder} holds too. Name its methods otherwise.")
    for name in added.fields:
        nano = ak.with_field(nano, added[name], name)
    return nano


def _origin(nano: ak.Array) -> _Origin | None:
    if (factory := private.events_factory(nano)) is None or (handle := private.factory_file(nano)) is None:
        return None
    uuid, _, entries = key_to_tuple(private.factory_parts(factory).partition_key)
    start, stop = map(int, entries.split("-"))
    return _Origin(_absolute(handle.file_path), uuid.replace("-", ""), lambda count: (start, min(stop, count)))


def _absolute(path: str) -> str:
    return public_address(path) if "://" in path else str(Path(path).absolute())


def _on_dask(nano: Any, listing: Listing) -> Any:
    import dask_awkward
    from dask.blockwise import BlockwiseDepDict

    none = _virtual([_Rows(listing.friends()[0], 0, 0, slice(None))], np.empty(0, np.intp), np.ones(0, bool))
    meta = ak.Array(none.layout.to_typetracer(forget_length=True), behavior=none.behavior)
    places = BlockwiseDepDict({(number,): [place] for number, place in enumerate(lazy.places(nano))})
    numbered = nano[[name for name in NUMBERS if name in nano.fields] or nano.fields[:1]]
    return dask_awkward.map_partitions(partial(_partition, listing.folder, meta), numbered, places, meta=meta)


def _partition(folder: str, meta: ak.Array, part: ak.Array, places: list[lazy.Place | None]) -> ak.Array:
    if ak.backend(part) == "typetracer":  # dask-awkward asks which branches are needed
        ak.typetracer.touch_data(part)
        return meta
    origin = None
    if (place := places[0]) is not None:
        with open_file(place[0]) as directory:
            origin = _Origin(_absolute(place[0]), directory.file.fUUID.hex(), partial(lazy.entry_range, place))
    return _collections(part, Listing.of(folder), origin)


def _collections(nano: ak.Array, listing: Listing, origin: _Origin | None) -> ak.Array:
    present = ~np.asarray(ak.is_none(nano)) if nano.layout.is_option else np.ones(len(nano), bool)
    shown = nano if present.all() else nano[present]
    known = {name: np.asarray(ak.fill_none(shown[name], 0)) for name in NUMBERS if name in nano.fields}
    if origin is None:
        ranges = [_Rows(friend, 0, len(friend), slice(None)) for friend in listing.friends()]
    else:
        friend = listing.friend_of(origin.path, origin.uuid)
        ranges = [_Rows(friend, *origin.entries(len(friend)), slice(None))]

    shared = [name for name in known if name in ranges[0].friend.types]
    whole = len(ranges) == 1 and ranges[0].stop - ranges[0].start == len(nano)
    if "event" not in shared:
        if origin is None or not whole or not nano.layout.is_record:
            raise UserError(
                f"These events or their friend in {listing.folder} have no event numbers. Attach it before any cut."
            )
        return _virtual(ranges, np.arange(len(nano)), present)

    wanted = numbers.keys({name: known[name] for name in shared})
    held = [numbers.keys({name: np.asarray(rows.read(name)) for name in shared}) for rows in ranges]
    if origin is not None and whole and np.array_equal(wanted, held[0]):  # which holds for repeated numbers too
        return _virtual(ranges, np.arange(len(nano)), present)
    if not is_data(known.get("run"), generated=True) and (origin is None or len(np.unique(wanted)) < len(wanted)):
        raise UserError(
            "Simulated files share their event numbers, and these events are not known to be those of one file, each "
            "once. Attach to the NanoEvents of each file, before you concatenate or copy them."
        )
    counts, places = numbers.find(wanted, np.concatenate(held))
    if (counts != 1).any():
        first = int((counts != 1).argmax())
        where = listing.folder if origin is None else ranges[0].friend.address
        cause = (
            "twice. Attach before any cut"
            if counts[first]
            else "nowhere. Attach before joining files, or write it again"
        )
        raise UserError(f"{where} has {numbers.shown(wanted[first])} of these events {cause}.")
    return _virtual(*_grouped(ranges, places), present)


def _grouped(ranges: list[_Rows], places: Array) -> tuple[list[_Rows], Array]:
    """The rows at these places among all the ranges, friend by friend; and the order that restores that of `places`."""
    edges = np.cumsum([0, *(rows.stop - rows.start for rows in ranges)])
    owner = np.searchsorted(edges, places, side="right") - 1
    chosen = [ranges[number]._replace(chosen=places[owner == number] - edges[number]) for number in np.unique(owner)]
    return chosen or [ranges[0]._replace(chosen=slice(0))], np.argsort(np.argsort(owner, kind="stable"))


def _virtual(parts: list[_Rows], order: Array, present: Array) -> ak.Array:
    """The collections of these rows, in this order. Their columns are read on demand."""

    def read(name: str) -> ak.Array:
        if len(parts) == 1:
            return parts[0].read(name)
        return ak.concatenate([rows.read(name) for rows in parts])[order]

    types = defaultdict[str, dict[str, Any]](dict)
    for name, row_type in parts[0].friend.types.items():
        collection, _, field = name.partition("_")
        if field:
            types[collection][field] = row_type
    forms, buffers = {}, dict[str, Callable[[], Array]]()
    for collection, fields in types.items():
        jagged = isinstance(next(iter(fields.values())), ak.types.ListType)
        contents = []
        for field, row_type in fields.items():
            name = f"{collection}_{field}"
            contents.append(ak.forms.NumpyForm((row_type.content if jagged else row_type).primitive, form_key=name))
            buffers[f"{name}-data"] = partial(_values, read, name)
        form = ak.forms.RecordForm(contents, list(fields), parameters={"__record__": _record_name(collection, fields)})
        forms[collection] = ak.forms.ListOffsetForm("i64", form, form_key=collection) if jagged else form
        buffers[f"{collection}-offsets"] = cache(partial(_offsets, read, f"{collection}_{next(iter(fields))}"))
    form = ak.forms.RecordForm(list(forms.values()), list(forms))
    added = ak.from_buffers(form, len(order), buffers, behavior=behaviours.behavior)
    return added if present.all() else added[ak.mask(np.cumsum(present) - 1, present)]


def _values(read: Callable[[str], ak.Array], name: str) -> Array:
    return flatten(read(name))


def _offsets(read: Callable[[str], ak.Array], name: str) -> Array:
    return np.concatenate([[0], np.cumsum(ak.num(read(name)).to_numpy())])


def _record_name(collection: str, fields: Any) -> str | None:
    if "phi" not in fields:
        return None
    return behaviours.JET if collection.endswith(columns.JET) else behaviours.MET
