"""What a format provides."""

from collections.abc import Callable
from dataclasses import dataclass

from coffea.nanoevents import BaseSchema

from coffea_pu.io.branches import Columns
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array


@dataclass(frozen=True)
class Format:
    """A file format. Each lives in one file, and has one line in `FORMATS`."""

    detect: Callable[[Columns], bool]
    """Whether these branches are meant as this format, usable or not."""
    branches: tuple[str, ...]
    """Patterns that cover every branch that `read` may ask for."""
    sizes: Callable[[Columns], tuple[str, tuple[str, ...]]]
    """A branch with one value a particle, and the branches that count an event's particles, if there are any."""
    read: Callable[..., Events]
    """`read(columns, truth, tracker_eta=, max_eta=)`. Without `truth`, it opens no generator particle or weight."""
    weights: Callable[[Columns], Array | None] = lambda columns: None
    """The generator weights, without reading any particle."""
    numbers: Callable[[Columns], dict[str, Array]] = lambda columns: {}
    """Those of `run`, `luminosityBlock` and `event` that the file has."""
    simulated: Callable[[Columns], bool] = lambda columns: False
    """Whether the branches alone show simulation, as generator particles do. Run numbers come before this."""
    stored: tuple[str, ...] = ()
    """Further fields of the schema, for the stored jets and MET. dask-awkward reads them only for a processor."""
    schema: type = BaseSchema
    selectable: tuple[str, ...] = ("*",)
    """Patterns of the further branches that a user's selection may see."""
    whole_event: str = "Write the file again with every particle."
    whole_truth: str = "Write the file again with every stable generator particle."
    """What to do about a file that holds only a part of the event, or of the truth."""
