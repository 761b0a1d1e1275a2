"""A processor's output over many files, added up, with a checkpoint for each file."""

from typing import Any

from coffea.processor import accumulate

from coffea_pu import formats
from coffea_pu.chunk_processor import ChunkProcessor
from coffea_pu.running import executors
from coffea_pu.running.checkpoint import Checkpoint
from coffea_pu.running.fileset import Input
from coffea_pu.running.folder import Folder
from coffea_pu.running.ledger import Ledger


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
    with executors.start(executor, workers) as pool:
        ledger = Ledger(pool, skip_bad_files, progress, max_chunks)
        done = ledger.complete(
            inputs,
            chunksize,
            lambda file: Checkpoint(folder.place(file)),
            processor.process,
            bool(processor.selection or processor.weight),
        )
    total = accumulate(checkpoint.output() for _, checkpoint in done)
    for dataset in dict.fromkeys(item.dataset for item in inputs):
        if total is None or dataset not in total["cutflow"]:  # it has no events, and is listed all the same
            total = accumulate(
                [total, processor.fill(formats.no_events(), dataset) | {"track_labels": {}, "devices": {}}]
            )
    for file, _ in done:
        total["generator_sumw"][file.input.dataset] += file.skimmed_away
    files = [file.input.path for file, _ in done]
    return total, {"skipped": ledger.left_out(), "reused_events": ledger.reused, "files": files}
