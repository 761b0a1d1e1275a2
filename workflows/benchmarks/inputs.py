"""The benchmarks' input files, made when first asked for."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coffea_pu.formats.sample import write_sample
from coffea_pu.simulation.overlay import baskets, overlay
from workflows.collisions import Cache
from workflows.delphes.simulate import Delphes

_COLLISIONS, _POOL = 500, 4000
COLLISIONS, DELPHES = "CMS collisions, MiniAOD", "Delphes, pileup 60"
_REAL = {COLLISIONS: "miniaod_2015_singlemuon.root", "CMS PFNano": "pfnano.root"}


@dataclass(frozen=True)
class Inputs:
    folder: Path
    delphes: Delphes | None
    data: Path | None
    """The folder of real input files."""

    def simulated(self, pileup: int, events: int, process: str = "znunu") -> Path:
        """Hard collisions repeat under fresh pileup, which does no harm to a timing."""
        path, cache = self.folder / f"{process}_pu{pileup}_{events}.root", Cache(self.folder, "benchmark", _POOL)
        if not path.exists():
            hard = cache.collisions("test", process, _COLLISIONS)[np.arange(events) % _COLLISIONS]
            write_sample(path, overlay(baskets(hard), cache.collisions("test", "pileup", _POOL), pileup, 0))
        return path

    def copies(self, path: Path, count: int) -> list[Path]:
        """Copies, not links, which would count as one file."""
        names = [path.with_stem(f"{path.stem}_copy{number}") for number in range(count)]
        for name in names:
            if not name.exists():
                shutil.copyfile(path, name)
        return names

    def delphes_pool(self) -> Path:
        assert self.delphes is not None
        return self.delphes.pool(self.folder / "pool.pileup", 2000, "benchmark")

    def others(self) -> dict[str, Path]:
        """Detector-level input, as far as it is at hand."""
        found = {} if self.data is None else {name: self.data / file for name, file in _REAL.items()}
        if self.delphes is not None:
            [found[DELPHES]] = self.delphes.sample(self.folder, "znunu", 500, 60, self.delphes_pool(), "benchmark")
        return found
