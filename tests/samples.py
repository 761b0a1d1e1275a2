"""Small inputs that the tests write for themselves."""

import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import coffea_pu as pu
from coffea_pu.formats.sample import write_sample
from coffea_pu.simulation import pretraining, random_detectors
from coffea_pu.simulation.bundled import bundled
from coffea_pu.simulation.overlay import baskets, flattened, overlay

DATA = Path(__file__).with_name("data")
COMMAND = [sys.executable, "-m", "coffea_pu.cli"]


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def overlaid(process, count, pileup, first=0):
    return overlay(baskets(bundled(process)[first : first + count]), bundled("pileup"), pileup, first)


def make_events(process, count, pileup):
    return next(overlaid(process, count, pileup))[0]


def detected(process, count, pileup, detector=random_detectors.CMS):
    """Events through the parametrised detector. The demo's collisions have no particle below 0.5 GeV."""
    hard, pool = (flattened(ak.with_field(bundled(name), 0.0, "rho")) for name in (process, "pileup"))
    supply, rng = pretraining.Pretraining(hard, pool), np.random.default_rng(0)
    return pretraining.joined([supply.event(rng, detector, pileup) for _ in range(count)])


def write_events(path, process, count, pileup, first=0):
    write_sample(path, overlaid(process, count, pileup, first))
    return path


def branches(path):
    """A NanoAOD's branches by name, without the counters."""
    with uproot.open(path) as file:
        return {name: values for name, values in file["Events"].arrays(how=dict).items() if not name.startswith("n")}


def write(path, columns, tree="Events", rntuple=False, separator="_"):
    """Write branches; the jagged ones of one prefix share a counter."""
    with uproot.recreate(path) as file:
        if rntuple:
            file[tree] = columns
            return path
        grouped, collections = {}, {}
        for name, values in columns.items():
            prefix, _, field = name.partition(separator)
            if values.ndim > 1:
                collections.setdefault(prefix, {})[field] = values
            else:
                grouped[name] = values
        grouped |= {prefix: ak.zip(fields) for prefix, fields in collections.items()}
        made = file.mktree(
            tree,
            {name: ak.type(values).content for name, values in grouped.items()},
            field_name=lambda outer, inner: outer + separator + inner,
        )
        if len(next(iter(grouped.values()))):
            made.extend(grouped)
    return path


def without(columns, *prefixes):
    return {name: values for name, values in columns.items() if not name.startswith(prefixes)}


def with_value(values, event, particle, value):
    """A jagged array with one element replaced."""
    flat, counts = ak.flatten(values).to_numpy().copy(), ak.num(values).to_numpy()
    flat[counts[:event].sum() + particle] = value
    return ak.unflatten(flat, counts)


def by_hand(*events, **options):
    """Events from lists of (pt, eta, phi, label), or (pt, eta, phi, label, pdgId)."""
    rows = np.array([[*row, 130 if row[3] == 2 else 211][:5] for event in events for row in event], float).reshape(
        -1, 5
    )
    fields = dict(zip(("pt", "eta", "phi", "label", "pdgId"), rows.T, strict=True)) | {"charge": rows[:, 3] != 2}
    return pu.from_arrays(ak.unflatten(ak.zip(fields), [len(event) for event in events]), **options)


def tracks_at(**columns):
    """One event of like tracks, with these columns."""
    arrays = {name: [np.array(values, "f4" if name == "dz" else None)] for name, values in columns.items()}
    return pu.from_arrays(ak.zip({"pt": 1.0, "eta": 0.0, "phi": 0.0, "charge": 1} | arrays))


def rebuilt(events, particles):
    """`events` with other particles."""
    return pu.from_arrays(
        particles, n_vertices=events.n_vertices, tracker_eta=events.tracker_eta, max_eta=events.max_eta
    )


def flat(jagged):
    return ak.flatten(jagged).to_numpy()


def as_data(columns):
    """A simulated sample's branches as those of collision data."""
    return without(columns, "GenCands", "PFCands_hardFraction", "Pileup") | {"run": columns["run"] + 300_000}


def nanoaod_of(events):
    """The branches of a central NanoAOD of these events: their numbers, and PUPPI jets above 25 GeV."""
    jets = pu.jets(events, pu.Puppi(), 0.4, min_pt=25)
    numbers = {name: getattr(events, name) for name in ("run", "luminosityBlock", "event")}
    return numbers | {f"Jet_{name}": ak.values_astype(jets[name], "float32") for name in ("pt", "eta", "phi", "mass")}
