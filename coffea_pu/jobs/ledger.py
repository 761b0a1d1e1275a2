"""What `run` and `write_weights` share: opening the inputs, spreading the chunks, and accounting for every event."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import awkward as ak
from tqdm.auto import tqdm

from coffea_pu.errors import InputError, MissingFile, UserError
from coffea_pu.executors import Pool
from coffea_pu.jobs import chunks
from coffea_pu.jobs.addresses import distinct
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input

_TRIAL = "left out of a trial run (--max-chunks)"


class Kept(Protocol):
    """The finished work on one input."""

    @property
    def spans(self) -> Sequence[Span]: ...

    def add(self, span: Span, result: Any) -> None: ...

    def close(self) -> None:
        """No more will be added in this job."""


@dataclass
class Ledger:
    """Each event of the inputs ends up in a result of `process`, in work done before, or in `skipped`."""

    pool: Pool
    skip_bad_files: bool = False
    progress: bool = True
    max_chunks: int | None = None
    """For a trial: the most chunks of each dataset."""
    skipped: list[dict[str, Any]] = field(default_factory=list)
    reused: int = 0
    """The events that earlier jobs had done."""
    small_results: bool = False
    """Whether several chunks' results may travel together."""
    recall: Callable[[Input], File | None] = lambda item: None
    """An input as it was when an earlier job worked on it."""

    def complete[K: Kept](
        self,
        inputs: Sequence[Input],
        chunksize: int | None,
        keep: Callable[[File], K],
        function: Callable[[ak.Array], Any],
        all_branches: bool = False,
    ) -> list[tuple[File, K]]:
        """Call `function` on every chunk that is not yet kept, and return each usable file with its work."""
        opened = self.open(inputs, chunksize)
        kept = {file.input: keep(file) for file in opened}
        self.reused = sum(stop - start for work in kept.values() for start, stop in work.spans)
        tasks = self.plan(opened, {item: work.spans for item, work in kept.items()})
        left = Counter(file.input for file, _ in tasks)
        try:
            for file, span, result in self.process(tasks, function, all_branches):
                if result is not None:
                    kept[file.input].add(span, result)
                left[file.input] -= 1
                if not left[file.input]:
                    kept[file.input].close()
        finally:
            for work in kept.values():
                work.close()
        self.require(any(work.spans for work in kept.values()) or not tasks)
        return [(file, kept[file.input]) for file in opened]

    def _skip(self, item: Input, reason: str | InputError, span: tuple[int, int | None] = (0, None)) -> None:
        if isinstance(reason, InputError) and not self.skip_bad_files:
            raise reason
        self.skipped.append(
            {
                "file": item.path,
                "dataset": item.dataset,
                "entry_start": span[0],
                "entry_stop": span[1],
                "reason": str(reason),
            }
        )

    def open(self, inputs: Sequence[Input], chunksize: int | None) -> list[File]:
        """Check every input before any long work, and return the usable ones in their order."""
        for name, value in (("chunksize", chunksize), ("max_chunks", self.max_chunks)):
            if value is not None and value < 1:
                raise UserError(f"{name} must be at least 1, got {value}")
        opened: dict[Input, File] = {}
        planned: Counter[str] = Counter()

        def wanted() -> Iterator[tuple[Input, int | None]]:
            for item in inputs:
                if self.max_chunks is not None and planned[item.dataset] >= self.max_chunks:
                    self._skip(item, _TRIAL)
                else:
                    yield item, chunksize

        tasks = wanted() if self.max_chunks else list(wanted())
        results = self.pool.map(chunks.inspect, tasks, small_results=True, name=lambda item, _: item.path)
        for (item, _), file in tqdm(results, "opening", len(inputs), unit="file", delay=2, disable=not self.progress):
            if isinstance(file, MissingFile) and self.skip_bad_files and (earlier := self.recall(item)):
                logging.getLogger(__name__).warning("%s. The work that was finished on it stays in the results.", file)
                file = earlier
            if isinstance(file, InputError):
                self._skip(item, file)
            else:
                opened[item] = file
                planned[item.dataset] += len(file.edges) - 1
        self.require(bool(opened))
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
                    self._skip(file.input, _TRIAL, span)
        return tasks

    def process(
        self, tasks: Sequence[tuple[File, Span]], function: Callable[[ak.Array], Any], all_branches: bool = False
    ) -> Iterator[tuple[File, Span, Any]]:
        """Yield each chunk with its result, or with None if it was skipped."""
        total = sum(stop - start for _, (start, stop) in tasks)
        with tqdm(
            desc="processing", total=total, unit="event", smoothing=0.1, disable=not (self.progress and total)
        ) as bar:
            task = partial(chunks.process, function=function, all_branches=all_branches)
            for (file, span), result in self.pool.map(task, tasks, self.small_results, File.name):
                if isinstance(result, InputError):
                    self._skip(file.input, result, span)
                    result = None
                yield file, span, result
                bar.update(span[1] - span[0])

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
