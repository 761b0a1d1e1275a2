"""Sending users' own functions to workers."""

import annotationlib
import io
import pickle
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle

from coffea_pu import user_modules


def quote_annotations(function: Any) -> None:
    """Turn annotations that cannot be evaluated, such as names imported under `TYPE_CHECKING`, into text.

    cloudpickle evaluates those of each function that a script or a notebook defines.
    """
    if callable(function) and not isinstance(function, FunctionType):
        function = type(function).__call__
    if isinstance(function, FunctionType):
        try:
            annotationlib.get_annotations(function)
        except NameError:
            function.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            quote_annotations(value)
        return super().reducer_override(value)


class _AfterImports(NamedTuple):
    modules: dict[str, bytes | None]
    pickled: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.modules, self.pickled)


def _load(modules: dict[str, bytes | None], pickled: bytes) -> Any:
    user_modules.load_on_worker(modules)
    return pickle.loads(pickled)


def dumps(value: Any) -> bytes:
    """As `cloudpickle.dumps`, whatever the functions' annotations. Loading it first imports the user's modules."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    if user_modules.LOADED:
        return pickle.dumps(_AfterImports(user_modules.LOADED, stream.getvalue()))
    return stream.getvalue()
