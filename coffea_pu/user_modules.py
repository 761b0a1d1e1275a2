"""The user's own modules, which `--import` loads on the driver and on every worker."""

import importlib
import sys
import tempfile
import traceback
from functools import cache
from pathlib import Path

from coffea_pu.deprecations import without_deprecations
from coffea_pu.errors import UserError

LOADED: dict[str, bytes | None] = {}
"""By name: a file's content, which is sent to the workers; or None for a module that they have installed."""


def load(name: str) -> None:
    """Import a module by its name, or a `.py` file."""
    content, module = None, name
    if name.endswith(".py"):
        path = Path(name).absolute()
        try:
            content, module = path.read_bytes(), path.stem
        except OSError as error:
            raise UserError(f"{name}: cannot be read ({error.strerror})") from error
        if "." in module:
            raise UserError(f"{name}: a module's name cannot hold a dot. Rename the file.")
        sys.path.append(str(path.parent))  # last, so that it hides no library
    try:
        with without_deprecations():  # a network's module imports PyTorch Geometric
            imported = importlib.import_module(module)
    except Exception as error:  # whatever the user's code raises
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).stem == module
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise UserError(f"{name}{place}: cannot be imported ({type(error).__name__}: {error})") from error
    if content is not None and Path(imported.__file__ or "") != path:
        raise UserError(f"{name}: another module is already named {module}. Rename the file.")
    LOADED[module] = content


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="coffea-pu-")
    sys.path.append(folder.name)
    return folder


def load_on_worker(modules: dict[str, bytes | None]) -> None:
    for name, content in modules.items():
        if name not in sys.modules and content is not None:
            Path(_folder().name, f"{name}.py").write_bytes(content)
            importlib.invalidate_caches()
        with without_deprecations():
            importlib.import_module(name)
        if LOADED.setdefault(name, content) != content:
            raise ImportError(f"it still holds an earlier {name}.py, so start the workers again")
