"""The one loop over events, for every command that reads them.

A job is a source (the inputs), an execution (where chunks run, and what may be left out), a processor of a chunk, and
a sink for its outputs.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol

import awkward as ak

from coffea_pu import executors
from coffea_pu.chunk_processor import ChunkProcessor
from coffea_pu.errors import UserError
from coffea_pu.executors import Pool
from coffea_pu.jobs import chunks
from coffea_pu.jobs.addresses import distinct
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.drawing import draw
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.ledger import Ledger
from coffea_pu.jobs.selection import needs_all_branches


class Work(Protocol):
    """The finished work on one input."""

    @property
    def spans(self) -> Sequence[Span]: ...

    def add(self, span: Span, result: Any) -> None: ...

    def close(self) -> None:
        """No more will be added in this job."""


class Sink[W: Work](ABC):
    """Where a job's outputs go, file by file."""

    ordered: ClassVar[bool] = False
    """Whether it needs the chunks in the order of the inputs. It then uses each at once, and can take none back."""
    small_results: ClassVar[bool] = False
    """Whether several chunks' results may travel together."""
    whole_files: ClassVar[bool] = False
    """Whether a file is of use only without a gap."""

    inspect: ClassVar[Any] = staticmethod(chunks.inspect)
    """Opens one input, on a worker."""

    def prepare(self, files: Sequence[File], skipped: Sequence[dict[str, Any]]) -> Sequence[File]:
        """The same files, as they are to be processed. All inputs have been opened or skipped by now."""
        return files

    @abstractmethod
    def work(self, file: File) -> W:
        """With whatever an earlier job has finished of this file."""

    def on_worker(self, processor: ChunkProcessor) -> Callable[[ak.Array], Any]:
        """From a chunk to the result that `Work.add` takes."""
        return processor.process

    def task(self, processor: ChunkProcessor) -> Callable[[File, Span], Any]:
        """The same, from a chunk's place."""
        return partial(chunks.process, function=self.on_worker(processor), all_branches=needs_all_branches(processor))

    def recall(self, item: Input) -> File | None:
        """An input that has gone missing, as it was when an earlier job worked on it."""
        return None


@dataclass(frozen=True)
class Done[W]:
    """A finished job. Each event of its inputs is in some `work`, is `skipped`, or was `not_drawn`."""

    work: list[tuple[File, W]]
    skipped: list[dict[str, Any]]
    reused: int
    not_drawn: dict[str, int]
    """With `max_events`: the `events` that were left in the opened files, and the `files` that were never opened."""

    @property
    def account(self) -> dict[str, Any]:
        """For a summary."""
        files = [file.input.path for file, _ in self.work]
        account = {"skipped": self.skipped, "reused_events": self.reused, "files": files}
        return account | ({"not_drawn": self.not_drawn} if self.not_drawn else {})


@dataclass(frozen=True)
class Execution:
    """The settings that every command takes, as `run` describes them. They are checked at once."""

    executor: Any = None
    workers: int | None = None
    chunksize: int | None = None
    skip_bad_files: bool = False
    progress: bool = True
    max_chunks: int | None = None

    def __post_init__(self) -> None:
        executors.choose(self.executor, self.workers)
        require_positive(chunksize=self.chunksize, max_chunks=self.max_chunks)

    @contextmanager
    def started(self) -> Iterator[Loop]:
        """The workers live as long as the block, for any number of passes over the events."""
        with executors.start(self.executor, self.workers) as pool:
            yield Loop(pool, self)


def require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise UserError(f"{name} must be at least 1, got {count}")


@dataclass(frozen=True)
class Loop:
    pool: Pool
    execution: Execution

    def _ledger(self, **hooks: Any) -> Ledger:
        execution = self.execution
        return Ledger(self.pool, execution.skip_bad_files, execution.progress, execution.max_chunks, **hooks)

    def open(
        self, inputs: Sequence[Input], inspect: Callable[[Input, int | None], File]
    ) -> tuple[list[File], list[dict[str, Any]]]:
        """Only open these inputs. Return the usable ones, and those that were skipped."""
        ledger = self._ledger(inspect=inspect)
        files = ledger.open(inputs, None)
        ledger.require(bool(files))
        return files, ledger.left_out()

    def run[W: Work](
        self,
        inputs: Sequence[Input],
        processor: ChunkProcessor,
        sink: Sink[W],
        max_events: int | None = None,
        each_dataset: bool = False,
    ) -> Done[W]:
        """Process every chunk that the sink does not have yet.

        With `max_events`, only so many selected events are drawn: in all, or from `each_dataset`.
        """
        require_positive(max_events=max_events)
        execution = self.execution
        ledger = self._ledger(recall=sink.recall, inspect=sink.inspect)
        not_drawn: dict[str, int] = {}
        files: Sequence[File]
        if max_events is None:
            files = ledger.open(inputs, execution.chunksize)
        else:
            files, not_drawn = self._draw(ledger, inputs, processor, max_events, each_dataset)
        ledger.require(bool(files))
        files = sink.prepare(files, ledger.skipped)

        work = {file.input: sink.work(file) for file in files}
        earlier = {item: list(each.spans) for item, each in work.items()}
        tasks = ledger.plan(files, earlier)
        left = Counter(file.input for file, _ in tasks)
        with_gaps = set()
        task = sink.task(processor)
        try:
            for file, span, result in ledger.process(tasks, task, sink.small_results, sink.ordered):
                if result is None:
                    with_gaps.add(file.input)
                else:
                    work[file.input].add(span, result)
                left[file.input] -= 1
                if not left[file.input]:
                    work[file.input].close()
        finally:
            for each in work.values():
                each.close()

        for item in () if sink.ordered else with_gaps if sink.whole_files else ledger.refused:
            ledger.skip_whole(item)
            del work[item]
        ledger.require(bool(work) and (not tasks or any(each.spans for each in work.values())))
        finished = [(file, work[file.input]) for file in files if file.input in work]
        reused = sum(file.events_in(span) for file, _ in finished for span in earlier[file.input])
        return Done(finished, ledger.left_out(), reused, not_drawn)

    def _draw(
        self, ledger: Ledger, inputs: Sequence[Input], processor: ChunkProcessor, most: int, each_dataset: bool
    ) -> tuple[list[File], dict[str, int]]:
        groups = defaultdict(list)
        for item in inputs:
            groups[item.dataset if each_dataset else None].append(item)
        tried: list[Input] = []

        def open_files(some: Sequence[Input]) -> list[File]:
            tried.extend(some)
            return ledger.open(some, self.execution.chunksize)

        files = distinct(
            file for group in groups.values() for file in draw(self.pool, open_files, group, processor, most)
        )
        events = sum(file.entries - (file.drawn or 0) for file in files)
        return files, {"events": events, "files": len(inputs) - len(tried)}
