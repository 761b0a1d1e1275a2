"""Telling two addresses of one remote file from two copies."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from coffea_pu.errors import UserError
from coffea_pu.jobs.chunks import File


def location(path: str) -> str:
    """Where a file lies on its server, however that is spelled. CMS's sites put their own prefix before `/store/`."""
    if "://" not in path:
        return path
    parts = urlsplit(path)
    place = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    place = place[max(place.find("/store/"), 0) :]
    return place if place.endswith(".root") else f"{place}?{parts.query}"  # which then names the file


def _server(path: str) -> str:
    parts = urlsplit(path if "://" in path else "")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def distinct(files: Iterable[File]) -> list[File]:
    """Each file once. The same UUID, size and name mean one file, unless one server has it in two places."""
    kept = []
    alike: dict[tuple[bytes, int, str], dict[str, File]] = defaultdict(dict)
    by_path: dict[str, File] = {}
    for file in files:
        if by_path.setdefault(file.input.path, file).uuid != file.uuid:
            raise UserError(
                f"{file.input.path} names two different files, whose addresses differ only in their credentials. Those "
                "are never stored, so add a name to each query, such as &name=first.root."
            )
        item, place = file.input, location(file.input.path)
        others = alike[file.uuid, file.stamp[0], posixpath.basename(place)]
        first = others.get(place) or next(iter(others.values()), None)
        if first is None or (place not in others and _server(first.input.path) == _server(item.path)):
            others[place] = file
            kept.append(file)
        elif first.input.dataset != item.dataset:
            raise UserError(
                f"{first.input.path} and {item.path} are one file in two datasets, {first.input.dataset!r} and "
                f"{item.dataset!r}. Keep it in one."
            )
    return kept
