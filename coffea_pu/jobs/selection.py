"""A job's cuts: a golden JSON, and then the user's own."""

from collections.abc import Mapping
from pathlib import Path

from coffea_pu.chunk_processor import ChunkProcessor, Cuts
from coffea_pu.jobs.golden_json import GoldenJson

GOLDEN = "golden JSON"


def all_cuts(selection: Cuts, golden_json: str | Path | None) -> Cuts:
    if golden_json is None:
        return selection
    own = {} if selection is None else selection if isinstance(selection, Mapping) else {"selected": selection}
    return {GOLDEN: GoldenJson.load(golden_json), **own}


def needs_all_branches(processor: ChunkProcessor) -> bool:
    """Whether code of the user's sees the NanoEvents, and may ask for more than a reader does."""
    selection = processor.selection
    cuts = selection.values() if isinstance(selection, Mapping) else [selection]
    return any(cut is not None and not isinstance(cut, GoldenJson) for cut in (*cuts, processor.weight))
