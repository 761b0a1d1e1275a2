"""Letting a function of events take those of dask-awkward too."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from coffea_pu.formats import from_nanoevents
from coffea_pu.io.lazy import LazyEvents, is_lazy


def partitionwise[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Let a function or a method whose first parameter is `events` take lazy ones, and then give a lazy array."""
    place = function.__code__.co_varnames.index("events")

    @wraps(function)
    def dispatch(*arguments: P.args, **options: P.kwargs) -> T:
        events: Any = arguments[place] if len(arguments) > place else options.get("events")
        if not is_lazy(events):
            return function(*arguments, **options)
        options.pop("events", None)
        lazy: Any = events if isinstance(events, LazyEvents) else from_nanoevents(events)
        bound: Any = dispatch
        return lazy.map(partial(bound, *arguments[:place]), *arguments[place + 1 :], **options)

    return dispatch
