"""The histograms of one input file's finished chunks, kept on the driver's disk."""

import time
from pathlib import Path
from typing import Any

from coffea.processor import accumulate

from coffea_pu.errors import UserError
from coffea_pu.results.archive import read_output, write_output
from coffea_pu.running.chunks import Span
from coffea_pu.storage import atomic

_SAVING_SHARE = 0.1  # of the driver's time, at most, while a file is unfinished


class Checkpoint:
    """The sum and the list of what is in it are one file, so no crash can count a chunk twice."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._output: dict[str, Any] | None = None
        self._unsaved, self._next_save = False, 0.0
        self.spans: list[Span] = []
        if path.exists():
            try:
                self.spans = [(start, stop) for start, stop in read_output(path)[1]["spans"]]
            except UserError:  # damaged, so its work is done again
                path.unlink()

    def add(self, span: Span, output: dict[str, Any]) -> None:
        before = self.output()
        # One statement, so that Ctrl-C finds the sum and the spans either both new or both old.
        self._output, self.spans, self._unsaved = accumulate(filter(None, [before, output])), [*self.spans, span], True
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        if self._unsaved and self._output is not None:
            start = time.monotonic()
            with atomic(self._path) as scratch:
                write_output(scratch, self._output, {"spans": self.spans})
            self._unsaved, self._next_save = False, start + (time.monotonic() - start) / _SAVING_SHARE

    def close(self) -> None:
        """Save, and free the memory."""
        self.save()
        self._output = None

    def output(self) -> dict[str, Any] | None:
        if self._output is None and self.spans:
            return read_output(self._path)[0]
        return self._output
