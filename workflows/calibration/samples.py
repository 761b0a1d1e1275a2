"""The samples. Those that derive and those that test share no collision."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import coffea_pu as pu
from workflows.delphes.simulate import FILE_EVENTS, Delphes

_FLAT_PILEUP = "module PileUpMerger PileUpMerger {\n  set PileUpDistribution 1\n}\n"  # from 0 to twice the mean
_SEEDS = {"validation": 1, "test": 2}
_FAST_POOL = 6000


@dataclass(frozen=True)
class Sample:
    """In the fast detector `cms`, or with Delphes' CMS card."""

    process: str
    pileup: int
    events: int
    split: str
    delphes: bool = False
    more_card: str = ""

    def __str__(self) -> str:
        return f"{self.process} {self.pileup}"


@dataclass(frozen=True)
class Samples:
    folder: Path
    delphes: Delphes

    def files(self, sample: Sample) -> list[Path]:
        """They are simulated if they are not there."""
        process, count, pileup, split = sample.process, sample.events, sample.pileup, sample.split
        if sample.delphes:
            folder = self.folder / "delphes"
            pool = self.delphes.pool(folder / f"pool_{split}.pileup", 20_000, split)
            return self.delphes.sample(folder, process, count, pileup, pool, split, "cms", sample.more_card)
        if not (path := self.folder / "fast" / f"{process}_pu{pileup}_{split}_{count}.root").exists():
            pu.simulate(
                path, process, count, pileup, detector="cms", seed=_SEEDS[split], pool_size=_FAST_POOL, progress=False
            )
        return [path]

    def chunks(self, *samples: Sample) -> Iterator[pu.Events]:
        for sample in samples:
            for path in self.files(sample):
                for start in range(0, FILE_EVENTS if sample.delphes else sample.events, FILE_EVENTS):
                    yield pu.read(path, start, start + FILE_EVENTS)


@dataclass(frozen=True)
class Detector:
    """What is derived and tested on one detector."""

    name: str
    derive: list[Sample]
    same_mix: list[Sample]
    other_mixes: list[Sample]
    with_met: list[Sample]
    low_pileup: Sample
    high_pileup: Sample


FAST = Detector(
    "fast",
    [Sample("flatqcd", pileup, 12_500, "validation") for pileup in (15, 35, 60, 90)],
    [Sample("flatqcd", pileup, 10_000, "test") for pileup in (25, 70)],
    [Sample("vbf", 50, 5000, "test"), Sample("dijet", 20, 10_000, "test")],
    [Sample("vbf", 50, 5000, "test")],
    Sample("flatqcd", 15, 12_500, "validation"),
    Sample("flatqcd", 200, 1500, "test"),
)
DELPHES = Detector(
    "Delphes",
    [Sample("flatqcd", 60, 5000, "validation", True, _FLAT_PILEUP)],
    [],
    [Sample("vbf", 60, 2000, "test", True), Sample("znunu", 60, 4000, "test", True)],
    [
        Sample(process, 60, count, "test", True)
        for process, count in {"znunu": 4000, "vbf": 2000, "inclusivez": 3000}.items()
    ],
    Sample("flatqcd", 20, 2000, "validation", True),
    Sample("flatqcd", 200, 1000, "test", True),
)
BALANCE = {
    role: [Sample("zmumu", 20, 15_000, split), Sample("dijet", 20, 10_000, split)]
    for role, split in (("simulation", "validation"), ("data", "test"))
}
