"""Delphes samples that stand in for an experiment's data. Each split has its own pool of pileup collisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from workflows.delphes import simulate
from workflows.delphes.simulate import Delphes

PILEUP = {"cms": 60, "atlas": 50, "noisy": 40}


@dataclass(frozen=True)
class Detector:
    name: str
    folder: Path
    delphes: Delphes

    def files(self, split: str, process: str, count: int) -> list[Path]:
        pool = self.delphes.pool(self.folder / f"pool_{split}.pileup", 20_000, split)
        noisy = self.name == "noisy"
        card = Path(simulate.__file__).with_name("noisy.tcl").read_text() if noisy else ""
        (folder := self.folder / self.name).mkdir(parents=True, exist_ok=True)
        return self.delphes.sample(
            folder, process, count, PILEUP[self.name], pool, split, "cms" if noisy else self.name, card
        )

    def data(self, counts: Mapping[str, int]) -> list[Path]:
        """Files to train on, with so many events of each process."""
        return [path for process, count in counts.items() for path in self.files("train", process, count)]
