"""A model on CMS's collisions and full simulation, against PUPPI v18, the released default and DeepMET.

python -m workflows.default_model.real --data REAL_FILES --model mine.safetensors [--entries even]

The even entries are for tuning. They get fewer draws and one DeepMET, to be quick, and never the real Z bosons.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

import coffea_pu as pu
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.tables import Field
from coffea_pu.scoring.validation.rows import joined
from workflows import deepmet, embedding
from workflows.default_model import real_z, single_events
from workflows.default_model.probes import lone_particles, split_vertices
from workflows.real_events import Contest, Measured, Target, jet_fields, judged_table

COLLISIONS = "miniaod_2015_singlemuon.root"
TUNING_FILES = ("miniaod_ul_mc_1.root",)
TEST_FILES = ("miniaod_ul_mc_2.root", "pfnano.root")
RELEASED = "Released"
_TUNING_DRAWS = 2
_TUNING_SPLITS = 400  # events, of which a third have a jet to split off
_WIDE_EDGES = (20.0, 60.0, 150.0)  # GeV
_PROBED = {"even": 60, "odd": 400}  # events that get a lone particle


def full_simulation(
    paths: Sequence[Path], models: Mapping[str, Any], deepmets: Mapping[str, deepmet.DeepMET] | None = None
) -> str:
    """Against the generator. Its MET is near 0 in these files, so there is no response to divide a MET by."""
    contest, parts = Contest(models, deepmets or {}), []
    for path in paths:
        events = pu.read(path)
        if events.flat_truth is None:
            raise pu.UserError(f"{path} has no generator particles")
        parts.append(Measured.of(contest, events, Target.of(events.flat_truth)))
    measured = joined(parts)
    size = len(measured.n_wide)
    found = measured.scores(Resamples.of(np.ones(size), least=1), False, _WIDE_EDGES, per=size)
    title = f"{' and '.join(f'`{path.name}`' for path in paths)}: {size} events"
    fields = [Field("MET error, GeV", "recoil", digits=1), *jet_fields(_WIDE_EDGES)]
    return judged_table(title, found, contest.judged, fields)


def report(data: Path, models: Mapping[str, pu.GNN], entries: str = "odd", draws: int | None = None) -> list[str]:
    """Markdown tables. The first model is judged against the others, PUPPI v18 and DeepMET.

    Args:
        data: The folder of real input files.
        models: By name. The released default is added as "Released" unless it is given.
        entries: "even" for tuning, or "odd" for the final scores, whose Z bosons and outliers are the whole file's.
        draws: Of the added pileup; by default four, and two for tuning.
    """
    if entries not in _PROBED:
        raise pu.UserError(f'entries must be "even" or "odd", got {entries!r}')
    final = entries == "odd"
    draws = draws or (embedding.DRAWS if final else _TUNING_DRAWS)
    contest = Contest({**models, RELEASED: models.get(RELEASED) or pu.GNN("default_0_2")}, deepmet.load_all(data))
    quick = replace(contest, deepmets={deepmet.RESOLUTION: contest.deepmets[deepmet.RESOLUTION]})
    with_scale = replace(contest, deepmets={deepmet.RESPONSE: contest.deepmets[deepmet.RESPONSE]})

    collisions = pu.read(data / COLLISIONS)
    events = collisions[embedding.ENTRIES[entries]]
    signal, pool = embedding.signal_and_pool(events)
    probed = {
        "Collisions": events[: _PROBED[entries]],
        "With pileup added": embedding.overlaid(signal[: _PROBED[entries]], pool, seed=0).events,
    }
    simulated = (TEST_FILES, TUNING_FILES) if final else (TUNING_FILES,)
    return [
        embedding.table(contest if final else quick, signal, pool, draws),
        *([real_z.table(contest, collisions, pool, draws)] if final else []),
        *(full_simulation([data / name for name in names], contest.models, contest.deepmets) for names in simulated),
        split_vertices(contest, events if final else events[:_TUNING_SPLITS]),
        single_events.split_entries(contest, collisions),
        lone_particles(models[contest.judged], probed),
        single_events.outliers(with_scale, collisions if final else events),
    ]


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True)
@click.option("--model", "models", multiple=True, default=["default"], help="Repeat for several; the first is judged.")
@click.option("--entries", type=click.Choice(list(_PROBED)), default="odd", show_default=True)
@click.option("--draws", type=click.IntRange(1), help="Of the added pileup. [default: 4, and 2 for the even entries]")
def main(data: Path, models: tuple[str, ...], entries: str, draws: int | None) -> None:
    try:
        named = {model.removesuffix(".safetensors"): pu.GNN(model) for model in models}
        click.echo("\n".join(report(data, named, entries, draws)))
    except (pu.UserError, FileNotFoundError) as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
