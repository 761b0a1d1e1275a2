"""A model as one graph of torch's operators, from which the ONNX and the `.pt2` files are made."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from io import StringIO

import torch
from torch import Tensor, nn

from coffea_pu.errors import UserError
from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn.export.standalone import Standalone
from coffea_pu.nn.export.tiled import use_tiles
from coffea_pu.nn.model_file import Model
from coffea_pu.private import LibraryChanged

PER_EVENT = ("counts", "tracker_eta")


@torch.library.custom_op("coffea_pu::checked", mutates_args=())
def _checked(values: Tensor, faults: Tensor, message: str) -> Tensor:
    """What `checks.checked` leaves in a traced graph. Each kind of file replaces it by standard operators."""
    raise NotImplementedError


_checked.register_fake(lambda values, faults, message: torch.empty_like(values))
CHECKED = torch.ops.coffea_pu.checked.default


class ByName(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.standalone = Standalone(model)
        use_tiles(self.standalone.network)

    def forward(self, **inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        columns = dict(inputs)
        pt, eta, phi, label, counts = (columns.pop(name) for name in ("pt", "eta", "phi", "label", "counts"))
        tracker_eta = columns.pop("tracker_eta", None)
        weights = self.standalone(pt, eta, phi, label, columns, counts, tracker_eta)
        return (weights[0], weights[1]) if self.standalone.network.has_met_weights else weights[0]


def trace(network: nn.Module, example: Mapping[str, Array]) -> torch.export.ExportedProgram:
    """A program for any number of events and particles. Its keywords are the inputs that the network reads."""
    particles, events = torch.export.Dim("particles"), torch.export.Dim("events")
    inputs = {name: torch.from_numpy(values) for name, values in example.items()}
    shapes = torch.export.ShapesCollection()
    for name, tensor in inputs.items():
        shapes[tensor] = {tensor.dim() - 1: events if name in PER_EVENT else particles}
    program = torch.export.export(network.eval().requires_grad_(False), (), inputs, dynamic_shapes=shapes)
    # They would be stored as a pickle. And torch 2.15 makes guards of them that fail on a `forward` with `**inputs`.
    program.example_inputs = None
    return program


@contextmanager
def exporting(form: str) -> Iterator[None]:
    """Say in one line what torch cannot trace or translate, in a network of any origin.

    The exporters' reports on their own internals are dropped.
    """
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    except (ImportError, MemoryError, OSError, LibraryChanged):
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"its network has no {form} form ({cause}). Export it as TorchScript (.pt).") from error
    finally:
        logging.disable(before)
