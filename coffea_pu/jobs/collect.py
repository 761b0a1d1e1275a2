"""A processor's output over many files, added up, with a checkpoint for each file."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import awkward as ak
from tqdm.auto import tqdm

from coffea_pu import executors, formats
from coffea_pu.chunk_processor import ChunkProcessor
from coffea_pu.errors import UserError
from coffea_pu.jobs.checkpoint import Checkpoint, Forms, described
from coffea_pu.jobs.chunks import File
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.folder import Folder
from coffea_pu.jobs.ledger import Ledger
from coffea_pu.jobs.packing import Packed, Sum, pack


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


def collect(
    processor: ChunkProcessor,
    inputs: list[Input],
    folder: Folder,
    executor: Any,
    workers: int | None,
    chunksize: int | None,
    max_chunks: int | None,
    skip_bad_files: bool,
    progress: bool,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The sum of the outputs; and the files that were read, skipped or done before."""
    forms = Forms(folder.forms)

    def recall(item: Input) -> File | None:
        return next(filter(None, (described(path, item) for path in folder.earlier(item))), None)

    with executors.start(executor, workers) as pool:
        ledger = Ledger(pool, skip_bad_files, progress, max_chunks, small_results=True, recall=recall)
        done = ledger.complete(
            inputs,
            chunksize,
            lambda file: Checkpoint(folder.place(file), file, forms),
            _Packing(processor, forms.known),
            bool(processor.selection or processor.weight),
        )
    total = Sum()
    for file, checkpoint in tqdm(done, "adding up", unit="file", delay=2, disable=not progress):
        if not checkpoint.add_to(total):
            raise UserError(f"The finished work on {file.input.path} was removed from {folder.path}. Run again.")
    filled = {file.input.dataset for file, checkpoint in done if checkpoint.spans}
    for dataset in dict.fromkeys(item.dataset for item in inputs):
        if dataset not in filled:  # it has no events, and is listed all the same
            forms.keep(none := pack(processor.fill(formats.no_events(), dataset) | {"track_labels": {}, "devices": {}}))
            total.add(none.data)
    output = total.output(forms.known.__getitem__)
    for file, _ in done:
        output["generator_sumw"][file.input.dataset] += file.skimmed_away
    files = [file.input.path for file, _ in done]
    return output, {"skipped": ledger.left_out(), "reused_events": ledger.reused, "files": files}
