"""What the reports share: a figure as an image, and a self-contained page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
from matplotlib.figure import Figure

from coffea_pu.plots.style import style


@contextmanager
def drawing() -> Iterator[None]:
    """The style, while figures are made and saved."""
    # A name in a script that the font lacks is drawn as boxes, which is no reason to alarm anyone.
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def page(template: str, **context: Any) -> bytes:
    """A template, named by its path in the package. It can extend `plots/page.html.j2` and filter by `base64`."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("coffea_pu", "."), autoescape=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(context).encode(errors="backslashreplace")
