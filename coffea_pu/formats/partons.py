"""The quarks and gluons that leave the hard process, from a list of generator particles. They give jets a flavour."""

from collections.abc import Mapping

import numpy as np

from coffea_pu.io.branches import Columns
from coffea_pu.record.particles import ETA_LIMIT, OUTGOING, Particles, is_parton


def read(columns: Columns, branches: Mapping[str, str]) -> Particles | None:
    """`branches` names those of `pt`, `eta`, `phi`, `pdgId` and `status`. None if the file lacks one."""
    if not all(name in columns for name in branches.values()):
        return None
    flat = {field: columns.flat(name) for field, name in branches.items()}
    outgoing = (flat.pop("status") == OUTGOING) & is_parton(flat["pdgId"]) & (np.abs(flat["eta"]) < ETA_LIMIT)
    kept = np.flatnonzero(outgoing)
    counts = np.diff(np.searchsorted(kept, np.cumsum(columns.counts(branches["pt"]))), prepend=0)
    unused = dict.fromkeys(("mass", "charge"), np.zeros(len(kept)))
    return Particles.checked({field: values[kept] for field, values in flat.items()} | unused, counts, columns.where)
