"""The sink that adds up a processor's outputs, with a checkpoint for each file."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
from tqdm.auto import tqdm

from coffea_pu import formats
from coffea_pu.chunk_processor import ChunkProcessor
from coffea_pu.errors import UserError
from coffea_pu.jobs.chunks import File
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.folder import Folder
from coffea_pu.jobs.loop import Done, Loop, Sink
from coffea_pu.jobs.sinks.checkpoint import Checkpoint, Forms, described
from coffea_pu.jobs.sinks.packing import Packed, Sum, pack


@dataclass(frozen=True)
class _Packing:
    """Runs on a worker."""

    processor: ChunkProcessor
    known: Collection[str]
    """The driver's own, growing, collection of forms. Each task takes their digests as they are when it leaves."""

    def __call__(self, events: ak.Array) -> Packed:
        return pack(self.processor.process(events), self.known)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packing, (self.processor, set(self.known))


class Sums(Sink[Checkpoint]):
    small_results = True

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._forms = Forms(folder.forms)

    def work(self, file: File) -> Checkpoint:
        return Checkpoint(self._folder.place(file), file, self._forms)

    def on_worker(self, processor: ChunkProcessor) -> Callable[[ak.Array], Packed]:
        return _Packing(processor, self._forms.known)

    def recall(self, item: Input) -> File | None:
        return next(filter(None, (described(path, item) for path in self._folder.earlier(item))), None)

    def _add(self, total: Sum, file: File, checkpoint: Checkpoint) -> None:
        if not checkpoint.add_to(total):
            raise UserError(f"The finished work on {file.input.path} was removed from {self._folder.path}. Run again.")

    def by_file(self, done: Done[Checkpoint]) -> Iterator[dict[str, Any]]:
        """The output of each file that has one, for a caller that cannot hold their sum."""
        for file, checkpoint in done.work:
            if checkpoint.spans:
                self._add(total := Sum(), file, checkpoint)
                yield total.output(self._forms.known.__getitem__)

    def total(
        self, done: Done[Checkpoint], processor: ChunkProcessor, datasets: Collection[str], progress: bool
    ) -> dict[str, Any]:
        """The sum of all outputs. Each of the `datasets` is listed in it, even without events."""
        total = Sum()
        for file, checkpoint in tqdm(done.work, "adding up", unit="file", delay=2, disable=not progress):
            self._add(total, file, checkpoint)
        filled = {file.input.dataset for file, checkpoint in done.work if checkpoint.spans}
        for dataset in datasets:
            if dataset not in filled:
                nothing = {"track_labels": {}, "devices": {}, "generator_sumw": {dataset: 0.0}}
                self._forms.keep(packed := pack(processor.fill(formats.no_events(), dataset) | nothing))
                total.add(packed.data)
        output = total.output(self._forms.known.__getitem__)
        for file, _ in done.work:
            output["generator_sumw"][file.input.dataset] += file.skimmed_away
        return output


def add_up(
    loop: Loop, inputs: Sequence[Input], processor: ChunkProcessor, folder: Folder
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The sum of a processor's outputs, and the job's account."""
    sums = Sums(folder)
    done = loop.run(inputs, processor, sums)
    datasets = dict.fromkeys(item.dataset for item in inputs)
    return sums.total(done, processor, datasets, loop.execution.progress), done.account


def counted(output: dict[str, Any]) -> dict[str, int]:
    """For a summary: the events that were processed and selected, and those with a candidate that was no number."""
    cutflows = [list(cutflow.values()) for cutflow in output["cutflow"].values()]
    return {
        "processed_events": sum(counts[0] for counts in cutflows),
        "selected_events": sum(counts[-1] for counts in cutflows),
        "events_with_bad_candidates": sum(output.get("bad_candidates", {}).values()),
    }
