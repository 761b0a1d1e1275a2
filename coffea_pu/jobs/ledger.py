"""Opening the inputs, spreading the chunks, and accounting for every event."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tqdm.auto import tqdm

from coffea_pu.errors import InputError, MissingFile, RefusedFile
from coffea_pu.executors import Pool
from coffea_pu.jobs import chunks
from coffea_pu.jobs.addresses import distinct
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input

TRIAL = "left out of a trial run (--max-chunks)"


def skip_entry(item: Input, reason: str, span: tuple[int, int | None] = (0, None)) -> dict[str, Any]:
    """One item of a summary's `skipped`."""
    return {"file": item.path, "dataset": item.dataset, "entry_start": span[0], "entry_stop": span[1], "reason": reason}


@dataclass
class Ledger:
    """Each event of the inputs ends up in a result of `process`, in work done before, or in `skipped`."""

    pool: Pool
    skip_bad_files: bool = False
    progress: bool = True
    max_chunks: int | None = None
    """For a trial: the most chunks of each dataset."""
    skipped: list[dict[str, Any]] = field(default_factory=list)
    recall: Callable[[Input], File | None] = lambda item: None
    """An input as it was when an earlier job worked on it."""
    inspect: Callable[[Input, int | None], File] = chunks.inspect
    refused: set[Input] = field(default_factory=set)
    """The files that a chunk has shown to be unusable as a whole."""

    def _skip(self, item: Input, reason: str | InputError, span: tuple[int, int | None] = (0, None)) -> None:
        if isinstance(reason, InputError) and not self.skip_bad_files:
            raise reason
        self.skipped.append(skip_entry(item, str(reason), span))

    def open(self, inputs: Sequence[Input], chunksize: int | None) -> list[File]:
        """Check every input before any long work, and return the usable ones in their order."""
        opened: dict[Input, File] = {}
        planned: Counter[str] = Counter()

        def wanted() -> Iterator[tuple[Input, int | None]]:
            for item in inputs:
                if self.max_chunks is not None and planned[item.dataset] >= self.max_chunks:
                    self._skip(item, TRIAL)
                else:
                    yield item, chunksize

        tasks = wanted() if self.max_chunks else list(wanted())
        results = self.pool.map(self.inspect, tasks, small_results=True, name=lambda item, _: item.path)
        for (item, _), file in tqdm(results, "opening", len(inputs), unit="file", delay=2, disable=not self.progress):
            if isinstance(file, MissingFile) and self.skip_bad_files and (earlier := self.recall(item)):
                logging.getLogger(__name__).warning("%s. The work that was finished on it stays in the results.", file)
                file = earlier
            if isinstance(file, InputError):
                self._skip(item, file)
            else:
                opened[item] = file
                planned[item.dataset] += len(file.edges) - 1
        return distinct(opened[item] for item in inputs if item in opened)

    def require(self, anything_read: bool) -> None:
        if not anything_read:
            raise InputError(
                "None of the input could be read:\n" + "\n".join(item["reason"] for item in self.skipped[:10])
            )

    def plan(self, files: Sequence[File], done: Mapping[Input, Sequence[Span]]) -> list[tuple[File, Span]]:
        """The chunks that are left to do."""
        tasks, taken = [], Counter[str]()
        for file in files:
            allowed = len(file.edges) if self.max_chunks is None else self.max_chunks - taken[file.input.dataset]
            taken[file.input.dataset] += min(allowed, len(file.edges) - 1)
            limit = file.edges[min(allowed, len(file.edges) - 1)]
            for span in file.spans(done[file.input]):
                if span[0] < limit:
                    tasks.append((file, span))
                else:
                    self._skip(file.input, TRIAL, span)
        return tasks

    def process(
        self, tasks: Sequence[tuple[File, Span]], task: Callable[[File, Span], Any], small_results: bool, ordered: bool
    ) -> Iterator[tuple[File, Span, Any]]:
        """Yield each chunk with its result, or with None if it was skipped."""
        total = sum(stop - start for _, (start, stop) in tasks)
        results = self.pool.map(task, tasks, small_results, File.name)
        shown = self.progress and total
        with tqdm(desc="processing", total=total, unit="event", smoothing=0.1, disable=not shown) as bar:
            for (file, span), result in in_order(tasks, results) if ordered else results:
                if isinstance(result, InputError):
                    self._skip(file.input, result, span)
                    if isinstance(result, RefusedFile):
                        self.refused.add(file.input)
                    result = None
                yield file, span, result
                bar.update(span[1] - span[0])

    def skip_whole(self, item: Input) -> None:
        """Turn what was skipped of a file into all of it, for the first reason."""
        listed = [entry for entry in self.left_out() if entry["file"] == item.path and entry["reason"] != TRIAL]
        self.skipped = [entry for entry in self.skipped if entry["file"] != item.path]
        self._skip(item, listed[0]["reason"])

    def left_out(self) -> list[dict[str, Any]]:
        """`skipped` in a fixed order, with neighbouring ranges of the same reason joined."""
        joined: list[dict[str, Any]] = []
        for item in sorted(self.skipped, key=lambda item: (item["file"], item["entry_start"])):
            last = joined[-1] if joined else {}
            if (last.get("file"), last.get("reason"), last.get("entry_stop")) == (
                item["file"],
                item["reason"],
                item["entry_start"],
            ):
                last["entry_stop"] = item["entry_stop"]
            else:
                joined.append(dict(item))
        return joined


def in_order[T](
    tasks: Iterable[tuple[File, Span]], results: Iterator[tuple[tuple[File, Span], T]]
) -> Iterator[tuple[tuple[File, Span], T]]:
    """The results in the order of their tasks, whichever worker finishes first."""
    early: dict[tuple[Input, Span], T] = {}
    for file, span in tasks:
        while (file.input, span) not in early:
            (done, its_span), result = next(results)
            early[done.input, its_span] = result
        yield (file, span), early.pop((file.input, span))
