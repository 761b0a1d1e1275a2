"""Time every method and every way in, beside the peers. Run it on a quiet machine; PARTS defaults to all."""

import platform
import re
from pathlib import Path

import click

from workflows.benchmarks import calls, commands, delphes, exports, friends, miniaod, targets, waits
from workflows.benchmarks.inputs import Inputs
from workflows.delphes.simulate import Delphes

PARTS = {
    part.__name__: part
    for part in (
        waits.waits,
        targets.targets,
        calls.methods,
        calls.runner,
        exports.onnx,
        delphes.delphes,
        miniaod.miniaod,
        miniaod.objects,
        friends.friends,
        commands.commands,
        commands.scaling,
        commands.training,
        commands.simulation,
    )
}


def with_table(page: str, table: str) -> str:
    """The page, with this table in place of the one that has the same first heading."""
    start = re.escape(table[: table.index(" |", 1) + 2])
    return re.sub(rf"^{start}.*\n(\|.*\n)+", lambda _: table, page, count=1, flags=re.MULTILINE)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), default="build/benchmarks", help="For the input files."
)
@click.option("--delphes", "home", type=click.Path(exists=True, path_type=Path), help="A Delphes installation.")
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="The folder of real input files.")
@click.option("--update", "page", type=click.Path(exists=True, path_type=Path), help="Rewrite this page's tables.")
def main(parts: tuple[str, ...], output: Path, home: Path | None, data: Path | None, page: Path | None) -> None:
    inputs = Inputs(output, Delphes(home) if home else None, data)
    click.echo(f"{platform.machine()}, Python {platform.python_version()}\n")
    for name in parts or PARTS:
        for text in PARTS[name](inputs):
            click.echo(text)
            if page is not None:
                page.write_text(with_table(page.read_text("utf-8"), text), "utf-8")


if __name__ == "__main__":
    main()
