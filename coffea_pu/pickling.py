"""Sending users' own functions to workers."""

import annotationlib
import io
from types import FunctionType
from typing import Any

import cloudpickle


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


def dumps(value: Any) -> bytes:
    """As `cloudpickle.dumps`, whatever the functions' annotations."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()
