"""Which entry of which parent file holds each event of some NanoAOD files."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from coffea_pu import formats
from coffea_pu.chunk_processor import DEFAULT_DATASET
from coffea_pu.errors import InputError, UserError
from coffea_pu.formats.friends import numbers
from coffea_pu.io.branches import TreeColumns
from coffea_pu.io.files import find_tree
from coffea_pu.io.handles import opened
from coffea_pu.jobs import chunks
from coffea_pu.jobs.chunks import File
from coffea_pu.jobs.fileset import Input
from coffea_pu.record.events import NUMBERS
from coffea_pu.record.particles import Array


@dataclass(frozen=True)
class Numbered(File):
    keys: Array = field(kw_only=True, compare=False, repr=False)
    """Each entry's numbers."""


def inspect_parent(item: Input, chunksize: int | None) -> Numbered:
    """As `chunks.inspect`, while the file is open anyway. Runs on a worker."""
    with opened(item.address) as directory:
        columns = TreeColumns(find_tree(directory, item.path, item.treename)[1], item.path, 0, 0)
        if "luminosityBlock" in columns and "PFCands_pt" not in columns:
            raise UserError(f"{item.path} is a NanoAOD, but is named as a parent. Quote the glob after --align.")
    file = chunks.inspect(item, chunksize)
    if not file.entries:
        return Numbered(**vars(file), keys=np.empty(0, numbers.KEY))
    with opened(item.address) as directory:
        found = formats.identify(TreeColumns(find_tree(directory, item.path, file.treename)[1], item.path, None, None))
    if lacking := [name for name in NUMBERS if name not in found]:
        raise InputError(f"{item.path}: its events have no {lacking[0]}, so they cannot be lined up with a NanoAOD")
    return Numbered(**vars(file), keys=numbers.keys(found))


def inspect_nanoaod(item: Input, chunksize: int | None) -> Numbered:
    """Runs on a worker."""
    with opened(item.address) as directory:
        treename, tree = find_tree(directory, item.path, item.treename)
        columns = TreeColumns(tree, item.path, None, None)
        if "EventAuxiliary" in columns:
            raise InputError(f"{item.path}: not a NanoAOD. --align takes the NanoAOD files; their parents come first.")
        keys = keys_of(columns) if len(columns) else np.empty(0, numbers.KEY)
        stamp = chunks.stamp(item, directory, len(keys))
        return Numbered(item, treename, "NanoAOD", directory.file.fUUID, stamp, (0, len(keys)), 0.0, keys=keys)


def keys_of(nanoaod: TreeColumns) -> Array:
    return numbers.keys({name: nanoaod.flat(name) for name in NUMBERS})


def paired(parents: list[Input], nanoaods: list[Input]) -> tuple[list[Input], list[Input]]:
    """Both under the names of the datasets that belong together, less the parents that no NanoAOD needs.

    Unless both sides name their datasets, all files are one.
    """
    if any({item.dataset for item in side} == {DEFAULT_DATASET} for side in (parents, nanoaods)):
        parents, nanoaods = ([replace(item, dataset=DEFAULT_DATASET) for item in side] for side in (parents, nanoaods))
    named = {item.dataset for item in parents}
    for item in nanoaods:
        if item.dataset not in named:
            raise UserError(
                f"{item.path} is in the dataset {item.dataset!r}, but the parents' datasets are "
                f"{', '.join(map(repr, sorted(named)))}. Give a dataset the same name in both filesets."
            )
    needed = {item.dataset for item in nanoaods}
    return [item for item in parents if item.dataset in needed], nanoaods


@dataclass(frozen=True)
class Child:
    """A NanoAOD file, and where each of its entries comes from."""

    file: File
    parents: list[Input]
    parent: Array
    """For each entry: its parent's place in `parents`."""
    row: Array
    """For each entry: its place among the wanted entries of its parent."""


@dataclass(frozen=True)
class Alignment:
    children: list[Child] = field(default_factory=list)
    wanted: dict[Input, Array] = field(default_factory=dict)
    """For each parent: the mask of the entries that some child has."""
    orphans: list[tuple[File, str]] = field(default_factory=list)
    """The NanoAOD files with an event that no parent holds, and the message that names it."""


def align(parents: Sequence[Numbered], nanoaods: Sequence[Numbered]) -> Alignment:
    """Join them by their numbers, dataset by dataset. Numbers that occur twice are an error."""
    datasets = defaultdict[str, tuple[list[Numbered], list[Numbered]]](lambda: ([], []))
    for side, files in enumerate((parents, nanoaods)):
        for file in files:
            datasets[file.input.dataset][side].append(file)
    alignment = Alignment()
    for its_parents, its_nanoaods in datasets.values():
        _align_dataset(its_parents, its_nanoaods, alignment)
    return alignment


def _align_dataset(parents: list[Numbered], nanoaods: list[Numbered], alignment: Alignment) -> None:
    held, wanted = _all_keys(parents), _all_keys(nanoaods)
    ordered = np.sort(wanted)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise _twice(repeated[0], nanoaods)
    counts, places = numbers.find(wanted, held)
    if (counts > 1).any():
        raise _twice(wanted[(counts > 1).argmax()], parents)

    taken, found = np.zeros(len(held), bool), []
    for file, span in zip(nanoaods, _slices(nanoaods), strict=True):
        if len(missing := np.flatnonzero(counts[span] == 0)):
            alignment.orphans.append((bare(file), _missing(file, missing, parents)))
        else:
            taken[places[span]] = True
            found.append((file, places[span]))
    spans = _slices(parents)
    alignment.wanted.update((file.input, taken[span]) for file, span in zip(parents, spans, strict=True))
    starts = np.array([span.start for span in spans], np.int64)
    taken_before = np.concatenate([[0], np.cumsum(taken)])
    for file, its_places in found:
        owner = np.searchsorted(starts, its_places, side="right") - 1
        used, parent = np.unique(owner, return_inverse=True)
        row = taken_before[its_places] - taken_before[starts[owner]]
        its_parents = [parents[number].input for number in used]
        alignment.children.append(Child(bare(file), its_parents, parent.astype(np.int32), row.astype(np.int32)))


def _all_keys(files: Iterable[Numbered]) -> Array:
    return np.concatenate([np.empty(0, numbers.KEY), *(file.keys for file in files)])


def _slices(files: Sequence[File]) -> list[slice]:
    stops = np.cumsum([file.entries for file in files], dtype=np.int64)
    return [slice(stop - file.entries, stop) for file, stop in zip(files, stops, strict=True)]


def bare(file: Numbered) -> File:
    """Without its numbers, which would travel with each of its chunks."""
    return File(**{name: value for name, value in vars(file).items() if name != "keys"})


def _twice(key: bytes, files: Iterable[Numbered]) -> UserError:
    places = [f"{file.input.path}, entry {entry}" for file in files for entry in np.flatnonzero(file.keys == key)]
    return UserError(
        f"The numbers {numbers.shown(key)} occur twice: in {places[0]} and in {places[1]}. Privately made simulation "
        "repeats its numbers from file to file: then give each parent and its NanoAOD a dataset of their own."
    )


def _missing(file: Numbered, entries: Array, parents: Sequence[File]) -> str:
    dataset = "" if file.input.dataset == DEFAULT_DATASET else f" of the dataset {file.input.dataset!r}"
    return (
        f"{file.input.path}, entry {entries[0]}: {numbers.shown(file.keys[entries[0]])} is in none of the "
        f"{len(parents)} parent file(s){dataset}. {len(entries)} of its {file.entries} events are missing. "
        "Give all its parents; `dasgoclient -query 'parent file=…'` lists them."
    )
