"""The figures of docs/calibration.md: python -m workflows.calibration --delphes build/delphes"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np
from coffea.processor import accumulate
from scipy.stats import chi2

import coffea_pu as pu
from coffea_pu.calibration.corrected import Corrected
from coffea_pu.calibration.deriving import measurements
from coffea_pu.calibration.deriving.derive import Step, derive
from coffea_pu.calibration.stored import Calibration
from coffea_pu.methods.calling import Method, met_tune
from coffea_pu.methods.names import named_methods
from coffea_pu.physics import matching
from coffea_pu.physics.met import missing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, is_lepton
from coffea_pu.scoring.paired import Resamples, estimate, plain
from coffea_pu.scoring.tables import Field, Rows, by_row, text_table
from workflows.calibration import samples
from workflows.delphes.simulate import Delphes

RADIUS, SHIFT = 0.4, 0.95
PT, ETA = (30, 50, 100, 1000), (0, 1.3, 2.5, 3, 4.7)
NO_TRUE_MET = 5.0  # GeV


def responses(files: list[Path], method: Method, calibration: Calibration) -> Array:
    """Rows of the true pT, |η| and corrected response of the truth jets that have a jet within half the radius."""
    rows = []
    for events in map(pu.read, files):
        true = measurements.hadronic_truth_jets(events, RADIUS, PT[0])
        jets = Corrected(events, events.flat_weights(method(events)), calibration, 5.0).jets
        response = matching.response(true, np.arange(len(true.pt)), jets, RADIUS / 2)
        rows.append(np.stack([true.pt, np.abs(true.eta), response], axis=1)[response > 0])
    return np.concatenate(rows)


def closure(found: dict[str, Array]) -> Rows:
    """The median response minus 1 in each bin."""
    bins = {}
    for low_eta, high_eta in pairwise(ETA):
        for low, high in pairwise(PT):
            biases = {}
            for sample, rows in found.items():
                pt, eta, response = rows.T
                inside = response[(pt >= low) & (pt < high) & (eta >= low_eta) & (eta < high_eta)]
                biases[sample] = estimate(Resamples.of(np.ones(len(inside))).median(inside) - 1)
            bins[f"{low_eta}–{high_eta}, {low}–{high}"] = plain(biases)
    return by_row("|η|, true pT", bins, (Field(name, name, digits=1, percent=True, signed=True) for name in found))


def significances(files: list[Path], method: Method, calibration: Calibration) -> str:
    """The share of the events without true MET above χ²'s 95% quantile. A lost muon counts as true MET."""
    above = []
    for events in map(pu.read, files):
        assert events.flat_truth is not None
        met = pu.met(events, met_tune(method, events)(events), calibration=calibration)
        seen, made = (
            each.total((np.abs(each.pdg_id) == 13) & (each.pt > 10)) for each in (events.flat, events.flat_truth)
        )
        quiet = (np.hypot(*missing(events.flat_truth).T) < NO_TRUE_MET) & (seen >= made)
        above += list(np.asarray(met.significance)[quiet] > chi2.ppf(0.95, 2))
    return f"{100 * np.mean(above):.1f} ± {100 * np.std(above) / np.sqrt(len(above)):.1f}% of {len(above)}"


def shifted(events: Events) -> Events:
    """With the pT of all but the leptons multiplied by `SHIFT`."""
    factor = np.where(is_lepton(events.flat.pdg_id), 1, SHIFT).astype(np.float32)
    return replace(events, flat=events.flat.with_columns(pt=events.flat.pt * factor, mass=events.flat.mass * factor))


def with_residual(files: dict[tuple[str, str], list[Path]], name: str, method: Method) -> Calibration:
    """From files by role and process. Those of the "data" are shifted, and their truth is not used."""

    def outputs(step: Step) -> Iterator[dict[str, Any]]:
        for (role, process), paths in files.items():
            for events in map(pu.read, paths):
                data = role == measurements.DATA
                yield step(shifted(events) if data else events, process, events.weight, process, data)

    return derive(lambda step: accumulate(outputs(step)), name, method, RADIUS)


def needed(files: list[Path], method: Method, calibration: Calibration) -> Iterator[float]:
    """In each bin of |η|, the factor that undoes the shift of a jet: the weights answer to it too."""
    rows = []
    for events in map(pu.read, files):
        before, after = (
            Corrected(each, each.flat_weights(method(each)), calibration, 5.0, data=False).jets
            for each in (events, shifted(events))
        )
        hard = np.flatnonzero(before.pt > 45)
        rows.append(np.stack([np.abs(before.eta[hard]), matching.response(before, hard, after, RADIUS / 2)]))
    eta, response = np.concatenate(rows, axis=1)
    for low, high in pairwise(measurements.BALANCE_ETA):
        yield 1 / np.median(response[(eta >= low) & (eta < high)])


@click.command(help=__doc__)
@click.option("--delphes", "home", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), default="build/calibration", show_default=True)
@click.option("--method", "name", default="gnn", show_default=True)
@click.option("--only", type=click.Choice(["closure", "residual"]))
def main(home: Path, output: Path, name: str, only: str | None) -> None:
    def files(sample: samples.Sample) -> list[Path]:
        return sample.files(output, Delphes(home))

    method, path = named_methods([name])[name], output / f"{name}.json"
    if only != "residual":
        pu.calibrate(files(samples.DERIVE), path, method, radius=RADIUS, executor="in-process", overwrite=True)
        calibration = Calibration.load(path)
        found = {str(each): responses(files(each), method, calibration) for each in samples.TEST}
        click.echo(f"Median response − 1\n{text_table(closure(found))}")
        for each in samples.NO_MET:
            click.echo(f"Above the 95% quantile, {each}: {significances(files(each), method, calibration)}")
    if only != "closure":
        by_role = {(role, each.process): files(each) for role, chosen in samples.BALANCE.items() for each in chosen}
        calibration = with_residual(by_role, name, method)
        true = needed(by_role[measurements.DATA, "dijet"], method, calibration)
        for row, factor in zip(calibration.about["residual"], true, strict=True):
            found_text = "|η| {:g} to {:g}: {factor:.3f} ± {error:.3f}".format(*row["eta"], **row)
            click.echo(f"Residual in {found_text}, needed {factor:.3f}")
        for source in ("NonClosure", "Total"):
            central, forward = calibration.evaluate(source, np.array([0.5, 3.5]), np.array([40.0, 40.0]))
            click.echo(f"{source} at 40 GeV: {central:.1%} central, {forward:.1%} forward")


if __name__ == "__main__":
    main()
