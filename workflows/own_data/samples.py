"""Delphes samples that stand in for an experiment's data. Each split has its own pool of pileup collisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from workflows.delphes import simulate
from workflows.delphes.simulate import Delphes

PILEUP = {"cms": 60, "noisy": 40}
DATA = {"zmumu": 0.4, "dijet": 0.4, "wlnu": 0.1, "ttbar": 0.1}
"""The shares of the processes in the events that are trained on."""


@dataclass(frozen=True)
class Detector:
    name: str
    folder: Path
    delphes: Delphes

    def files(self, split: str, process: str, count: int) -> list[Path]:
        pool = self.delphes.pool(self.folder / f"pool_{split}.pileup", 20_000, split)
        card = Path(simulate.__file__).with_name("noisy.tcl").read_text() if self.name == "noisy" else ""
        (folder := self.folder / self.name).mkdir(parents=True, exist_ok=True)
        return self.delphes.sample(folder, process, count, PILEUP[self.name], pool, split, "cms", card)

    def data(self, count: int, shares: Mapping[str, float] = DATA) -> list[Path]:
        return [
            path for process, share in shares.items() for path in self.files("train", process, round(share * count))
        ]
