"""Detector-level samples with Delphes 3.5.1:

micromamba create -p build/delphes -c conda-forge delphes=3.5.1
python -m workflows.delphes.simulate --delphes build/delphes --process znunu --pileup 60 --events 2000 -o znunu60
"""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click

from coffea_pu.simulation.pythia import PROCESSES, settings, stream_seed
from coffea_pu.storage import atomic

_TRACKING = """\
  ChargedHadronTrackingEfficiency ElectronTrackingEfficiency MuonTrackingEfficiency
  ChargedHadronMomentumSmearing Electron{}Smearing MuonMomentumSmearing TrackMerger"""
_DENSE_TRACKS = "TrackMergerProp DenseProp DenseMergeTracks DenseTrackFilter"
DETECTORS = {
    "cms": {
        "STOCK_CARD": "delphes_card_CMS_PileUp.tcl",
        "MODULES": f"{_TRACKING.format('Momentum')} ECal HCal",
        "TRACKS": "HCal",
        "PHOTONS": "ECal",
        "HADRONS": "HCal",
    },
    "atlas": {
        "STOCK_CARD": "delphes_card_ATLAS_PileUp.tcl",
        "MODULES": f"{_TRACKING.format('Momentum')} TrackSmearing Calorimeter",
        "TRACKS": "Calorimeter",
        "PHOTONS": "Calorimeter",
        "HADRONS": "Calorimeter",
    },
    "phase2": {
        "STOCK_CARD": "CMS_PhaseII_200PU_v04.tcl",
        "MODULES": f"{_DENSE_TRACKS} {_TRACKING.format('Energy')} ECal HCal PhotonEnergySmearing",
        "TRACKS": "HCal",
        "PHOTONS": "PhotonEnergySmearing",
        "HADRONS": "HCal",
    },
}
FILE_EVENTS = 500
ATTEMPTS = 6


@dataclass(frozen=True)
class Delphes:
    """An installation of Delphes: the folder that holds its `bin` and `cards`."""

    home: Path

    def pool(self, path: Path, collisions: int, seed: object) -> Path:
        """Write a file of pileup collisions, unless it is there."""
        if not path.exists():
            with atomic(path) as scratch, tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                card = (self.home / "cards/converter_card.tcl").read_text()
                self._generate(folder, card, "pileup", collisions, ("delphes pool", seed))
                self._call(folder, "root2pileup", "pool.pileup", "events.root").check_returncode()
                shutil.move(folder / "pool.pileup", scratch)
        return path

    def sample(
        self,
        output: Path,
        process: str,
        events: int,
        pileup: float,
        pool: Path,
        seed: object,
        detector: str = "cms",
        more_card: str = "",
    ) -> list[Path]:
        """Write files of 500 events into the folder `output`, skipping those that are there."""
        card = Path(__file__).with_name("card.tcl").read_text() + more_card
        for key, value in (DETECTORS[detector] | {"PILEUP": str(pileup)}).items():
            card = card.replace(f"@{key}@", value)
        paths = []
        for start in range(0, events, FILE_EVENTS):
            count = min(FILE_EVENTS, events - start)
            paths.append(output / f"{process}_{detector}_pu{pileup:g}_{seed}_{start:06}+{count}.root")
            if not paths[-1].exists():
                with atomic(paths[-1]) as scratch, tempfile.TemporaryDirectory() as name:
                    folder = Path(name)
                    cards = self.home.resolve() / "cards"
                    for stock in (*cards.glob("*.tcl"), *cards.glob("CMS_PhaseII/*.tcl")):
                        (folder / stock.name).symlink_to(stock)
                    (folder / "pool.pileup").symlink_to(pool.resolve())
                    self._generate(folder, card, process, count, (process, detector, float(pileup), seed, start))
                    shutil.move(folder / "events.root", scratch)
        return paths

    def _generate(self, folder: Path, card: str, process: str, events: int, stream: object) -> None:
        # Delphes 3.5.1 crashes on rare events, so a crash moves on to the next seed.
        for attempt in range(ATTEMPTS):
            seed = stream_seed(stream, attempt)
            (folder / "card.tcl").write_text(card.replace("@SEED@", str(seed)))
            (folder / "pythia.cmnd").write_text(
                "\n".join([*settings(process, seed), f"Main:numberOfEvents = {events}\n"])
            )
            (folder / "events.root").unlink(missing_ok=True)
            done = self._call(folder, "DelphesPythia8", "card.tcl", "pythia.cmnd", "events.root")
            if done.returncode == 0:
                return
        raise click.ClickException(f"Delphes failed {ATTEMPTS} times. Its last words:\n{done.stdout[-2000:]}")

    def _call(self, folder: Path, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        home = self.home.resolve()
        environment = {"PATH": f"{home}/bin:/usr/bin:/bin", "PYTHIA8DATA": f"{home}/share/Pythia8/xmldoc"}
        return subprocess.run(
            [home / "bin" / program, *arguments],
            cwd=folder,
            env=environment | {"CONDA_PREFIX": str(home)},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--process", type=click.Choice(list(PROCESSES)), default="znunu")
@click.option("--detector", type=click.Choice(list(DETECTORS)), default="cms")
@click.option("--pileup", type=click.FloatRange(0), default=60.0)
@click.option("--events", type=click.IntRange(1), default=1000)
@click.option("--pool-size", type=click.IntRange(1), default=20_000, help="Pileup collisions to draw from.")
@click.option("--seed", default=1, help="Samples with different seeds share no collision.")
def main(
    home: Path, output: Path, process: str, detector: str, pileup: float, events: int, pool_size: int, seed: int
) -> None:
    delphes = Delphes(home)
    pool = delphes.pool(output / f"pool_{seed}_{pool_size}.pileup", pool_size, seed)
    for path in delphes.sample(output, process, events, pileup, pool, seed, detector):
        click.echo(path)


if __name__ == "__main__":
    main()
