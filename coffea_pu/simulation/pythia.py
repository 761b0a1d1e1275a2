"""Single collisions from Pythia 8, at particle level."""

import zlib
from collections.abc import Iterator

import awkward as ak
import numpy as np
from tqdm.auto import tqdm

from coffea_pu.errors import UserError
from coffea_pu.record.particles import INVISIBLE, OUTGOING, Array, is_parton

MIN_PT = 0.5
MAX_ETA = 4.0
TUNES = {"4c": 5, "monash": 14}

_Z_JET = ("WeakBosonAndParton:qqbar2gmZg = on", "WeakBosonAndParton:qg2gmZq = on", "WeakZ0:gmZmode = 2")
_Z = ("WeakSingleBoson:ffbar2gmZ = on", "WeakZ0:gmZmode = 2", "PhaseSpace:mHatMin = 60")
_Z_NUNU = ("23:onMode = off", "23:onIfAny = 12 14 16")
PROCESSES = {
    "znunu": (*_Z_JET, *_Z_NUNU, "PhaseSpace:pTHatMin = 100"),
    "hbb": ("HiggsSM:gg2H = on", "25:onMode = off", "25:onIfAny = 5"),
    "zmumu": (*_Z_JET, "23:onMode = off", "23:onIfAny = 13", "23:mMin = 60", "PhaseSpace:pTHatMin = 40"),
    "dijet": ("HardQCD:all = on", "PhaseSpace:pTHatMin = 60"),
    "wlnu": (
        "WeakBosonAndParton:qqbar2Wg = on",
        "WeakBosonAndParton:qg2Wq = on",
        "24:onMode = off",
        "24:onIfAny = 11 13 15",
        "PhaseSpace:pTHatMin = 40",
    ),
    "ttbar": ("Top:gg2ttbar = on", "Top:qqbar2ttbar = on"),
    "photonjet": ("PromptPhoton:qg2qgamma = on", "PromptPhoton:qqbar2ggamma = on", "PhaseSpace:pTHatMin = 20"),
    "ztautau": (*_Z_JET, "23:onMode = off", "23:onIfAny = 15", "23:mMin = 60", "PhaseSpace:pTHatMin = 40"),
    "vbf": (
        "HiggsSM:ff2Hff(t:ZZ) = on",
        "HiggsSM:ff2Hff(t:WW) = on",
        "25:onMode = off",
        "25:onIfMatch = 23 23",
        *_Z_NUNU,
    ),
    "boostedw": (
        "WeakDoubleBoson:ffbar2ZW = on",
        "24:onMode = off",
        "24:onIfAny = 1 2 3 4",
        *_Z_NUNU,
        "PhaseSpace:pTHatMin = 300",
    ),
    "flatqcd": (
        "HardQCD:all = on",
        "PhaseSpace:pTHatMin = 15",
        "PhaseSpace:bias2Selection = on",
        "PhaseSpace:bias2SelectionPow = 4.5",
    ),
    "softznunu": (*_Z_JET, *_Z_NUNU, "PhaseSpace:pTHatMin = 25"),
    "inclusivez": (*_Z, *_Z_NUNU),
    "inclusivew": ("WeakSingleBoson:ffbar2W = on", "24:onMode = off", "24:onIfAny = 11 13 15"),
    "drellyan": (*_Z, "23:onMode = off", "23:onIfAny = 13"),
    "pileup": ("SoftQCD:inelastic = on",),
}
_BATCH = 100  # whole event records are large: about 0.2 MB each


def stream_seed(*names: object) -> int:
    """A seed in Pythia's range that differs for each combination of names, so that samples share no events."""
    return 1 + zlib.crc32(repr(names).encode()) % 900_000_000


def settings(process: str, seed: int, tune: str = "4c") -> list[str]:
    """Pythia's configuration lines for a process at 13 TeV."""
    for name, known in ((process, PROCESSES), (tune, TUNES)):
        if name not in known:
            raise UserError(f"Cannot simulate {name!r}. Choose from: {', '.join(known)}.")
    return [
        "Print:quiet = on",
        "Beams:eCM = 13000",
        f"Tune:pp = {TUNES[tune]}",
        "Random:setSeed = on",
        f"Random:seed = {seed}",
        *PROCESSES[process],
    ]


class Generator:
    """A stream of collisions, each a list of its visible particles above `min_pt` and within `max_eta`.

    A particle's `rho` is how far from the beam it was made, in cm.
    """

    def __init__(
        self, process: str, seed: int, tune: str = "4c", min_pt: float = MIN_PT, max_eta: float = MAX_ETA
    ) -> None:
        try:
            import pythia8mc
        except ImportError as error:
            raise UserError('Simulation needs Pythia. In the source folder, run: pip install ".[simulate]"') from error
        self._process, self._min_pt, self._max_eta = process, min_pt, max_eta
        self._pythia = pythia8mc.Pythia("", False)
        accepted = [self._pythia.readString(line) for line in settings(process, seed, tune)]
        if not (all(accepted) and self._pythia.init()):
            raise RuntimeError(f"Pythia did not accept the settings of {process!r}")

    def take(self, count: int, progress: bool = False) -> ak.Array:
        """The next `count` collisions."""
        return ak.concatenate(list(map(self._visible, self._records(count, progress))))

    def take_with_partons(self, count: int) -> tuple[ak.Array, ak.Array]:
        """The same, and the quarks and gluons that leave each one's hard process."""
        batches = [(self._visible(record), self._partons(record)) for record in self._records(count, False)]
        visible, partons = map(ak.concatenate, zip(*batches, strict=True))
        return visible, partons

    def _records(self, count: int, progress: bool) -> Iterator[ak.Array]:
        with tqdm(total=count, desc=self._process, unit="collision", disable=not progress) as bar:
            while count > 0:
                record = self._pythia.nextBatch(min(count, _BATCH)).prt
                count -= len(record)
                bar.update(len(record))
                yield record

    def _visible(self, record: ak.Array) -> ak.Array:
        status, pdg_id = (ak.flatten(record[field]).to_numpy() for field in ("status", "id"))
        return self._particles(record, (status > 0) & ~np.isin(np.abs(pdg_id), INVISIBLE), self._max_eta)

    def _partons(self, record: ak.Array) -> ak.Array:
        status, pdg_id = (ak.flatten(record[field]).to_numpy() for field in ("status", "id"))
        return self._particles(record, (np.abs(status) == OUTGOING) & is_parton(pdg_id), self._max_eta + 1)

    def _particles(self, record: ak.Array, wanted: Array, max_eta: float) -> ak.Array:
        flat = ak.flatten(record)
        px, py, pz = (flat["p"][axis].to_numpy() for axis in ("px", "py", "pz"))
        pt, pdg_id = np.hypot(px, py), flat["id"].to_numpy()
        keep = np.flatnonzero(wanted & (pt > self._min_pt) & (np.abs(pz) < pt * np.sinh(max_eta)))
        species, of_species = np.unique(pdg_id[keep], return_inverse=True)
        charges = np.array([self._pythia.particleData.charge(int(code)) for code in species], np.int32)
        particles = {
            "pt": pt[keep].astype(np.float32),
            "eta": np.arcsinh(pz[keep] / pt[keep]).astype(np.float32),
            "phi": np.arctan2(py[keep], px[keep]).astype(np.float32),
            "mass": flat["m"].to_numpy()[keep].astype(np.float32),
            "charge": charges[of_species],
            "pdgId": pdg_id[keep],
            "rho": (
                np.hypot(*(ak.fill_none(flat["vProd"][axis], 0).to_numpy()[keep] for axis in ("px", "py"))) / 10
            ).astype(np.float32),
        }
        ends = np.searchsorted(keep, np.cumsum(ak.num(record).to_numpy()))
        return ak.unflatten(ak.zip(particles), np.diff(ends, prepend=0))
