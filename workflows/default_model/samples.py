"""Every sample that the default model is trained, tuned and tested on. The three splits share no collision."""

from dataclasses import dataclass
from pathlib import Path

from workflows.collisions import Cache
from workflows.delphes.simulate import Delphes

# Events of each process at each pileup.
PARTICLE_TRAINING = {1: 1000, 20: 1500, 50: 1500, 80: 3500, 140: 1500, 200: 1000}
DELPHES_TRAINING = {2: 1000, 20: 2000, 60: 3000, 140: 1500}
TRAINING_PROCESSES = ("zmumu", "dijet")
_POOLS = {"train": 30_000, "validation": 10_000, "test": 30_000}
_GENERATED = {
    ("validation", "znunu"): 6000,
    ("validation", "hbb"): 8000,
    ("test", "znunu"): 8000,
    ("test", "hbb"): 12_000,
}


@dataclass(frozen=True)
class Condition:
    """Where a model is compared with PUPPI. The sizes are (MET events, jet events)."""

    detector: str | None
    pileup: int
    validation: tuple[int, int]
    test: tuple[int, int]
    processes: tuple[str, str] = ("znunu", "hbb")
    tune: str = "4c"
    wrong_labels: float = 0.0


PARTICLE, CMS = "Particle level, pileup 80", "Delphes CMS, pileup 60"
CONDITIONS = {
    PARTICLE: Condition(None, 80, (6000, 8000), (8000, 12_000)),
    CMS: Condition("cms", 60, (3000, 3000), (4000, 4000)),
    **{
        f"Particle level, pileup {pileup}": Condition(None, pileup, (1500, 2000), (2000, 2500))
        for pileup in (20, 140, 200)
    },
    **{f"Delphes CMS, pileup {pileup}": Condition("cms", pileup, (1000, 1500), (1500, 2000)) for pileup in (20, 140)},
    "Delphes ATLAS, pileup 50": Condition("atlas", 50, (1000, 1500), (1500, 2000)),
    "Top pairs, Monash tune, pileup 80": Condition(None, 80, (1500, 1500), (2000, 2000), ("ttbar", "ttbar"), "monash"),
    "2% of track labels wrong, pileup 80": Condition(None, 80, (1500, 2000), (2000, 2500), wrong_labels=0.02),
}


@dataclass(frozen=True)
class Samples:
    folder: Path
    delphes: Delphes

    def particle(
        self, split: str, process: str, pileup: int, events: range, total: int | None = None, tune: str = "4c"
    ) -> Path:
        cache = Cache(self.folder / "particle", "workflow", _POOLS[split] if tune == "4c" else 8000)
        return cache.sample(
            split, process, pileup, events, total or _GENERATED.get((split, process), len(events)), tune
        )

    def files(
        self, split: str, process: str, detector: str | None, pileup: int, count: int, tune: str = "4c"
    ) -> list[Path]:
        if detector is None:
            return [self.particle(split, process, pileup, range(count), tune=tune)]
        folder = self.folder / "delphes"
        pool = self.delphes.pool(folder / f"pool_{split}.pileup", 20_000, split)
        return self.delphes.sample(folder, process, count, pileup, pool, split, detector)

    def of(self, split: str, condition: Condition) -> list[list[Path]]:
        """The files on which MET is scored, and those for jets."""
        return [
            self.files(split, process, condition.detector, condition.pileup, count, condition.tune)
            for process, count in zip(condition.processes, getattr(condition, split), strict=True)
        ]

    def training(self) -> list[Path]:
        files = []
        for process in TRAINING_PROCESSES:
            first, total = 0, sum(PARTICLE_TRAINING.values())
            for pileup, count in PARTICLE_TRAINING.items():
                files.append(self.particle("train", process, pileup, range(first, first + count), total))
                first += count
            for pileup, count in DELPHES_TRAINING.items():
                files += self.files("train", process, "cms", pileup, count)
        return files

    def held_out(self) -> list[Path]:
        """The events on which the checkpoint is chosen."""
        return self.files("validation", "zmumu", None, 80, 500) + self.files("validation", "zmumu", "cms", 60, 1000)
