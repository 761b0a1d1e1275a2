"""The Delphes samples, with the CMS card. Those that derive and those that test share no collision."""

from dataclasses import dataclass
from pathlib import Path

from workflows.delphes.simulate import Delphes

_FLAT_PILEUP = "module PileUpMerger PileUpMerger {\n  set PileUpDistribution 1\n}\n"  # from 0 to twice the mean


@dataclass(frozen=True)
class Sample:
    process: str
    pileup: int
    events: int
    split: str
    more_card: str = ""

    def __str__(self) -> str:
        return f"{self.process} {self.pileup}"

    def files(self, folder: Path, delphes: Delphes) -> list[Path]:
        """Its files, which are simulated if they are not there."""
        pool = delphes.pool(folder / f"pool_{self.split}.pileup", 20_000, self.split)
        return delphes.sample(folder, self.process, self.events, self.pileup, pool, self.split, "cms", self.more_card)


DERIVE = Sample("flatqcd", 80, 5000, "validation", _FLAT_PILEUP)
BALANCE = {
    role: [Sample("zmumu", 20, 2500, split), Sample("dijet", 20, 2500, split)]
    for role, split in (("simulation", "validation"), ("data", "test"))
}
NO_MET = [*BALANCE["data"], *(Sample("dijet", pileup, 500, "test") for pileup in (60, 140))]
TEST = [*NO_MET, *(Sample("vbf", pileup, 1000, "test") for pileup in (20, 60, 140))]
