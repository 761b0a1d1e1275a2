"""Rebuild the collisions that `coffea-pu demo` overlays: python -m workflows.demo_pool"""

import awkward as ak
import numpy as np

from coffea_pu.simulation.bundled import POOL
from coffea_pu.simulation.pythia import Generator, stream_seed

COLLISIONS = {"znunu": 600, "hbb": 600, "pileup": 3000}
# Half precision keeps the pool under 2 MB. It rounds pT by 0.05%, and η and φ by at most 0.001.
TYPES = {"pt": "f2", "eta": "f2", "phi": "f2", "mass": "f2", "charge": "i1", "pdgId": "i2"}


def main() -> None:
    arrays = {}
    for process, count in COLLISIONS.items():
        collisions = Generator(process, stream_seed("demo", process)).take(count)
        collisions = collisions[abs(ak.values_astype(collisions.eta, "f2")) < 4]
        arrays[f"{process}_counts"] = ak.num(collisions).to_numpy()
        for field, dtype in TYPES.items():
            arrays[f"{process}_{field}"] = ak.flatten(collisions[field]).to_numpy().astype(dtype)
    np.savez_compressed(POOL, **arrays)


if __name__ == "__main__":
    main()
