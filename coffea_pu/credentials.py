"""A file's address without its credentials, which is the only form that is shown or stored."""

import hashlib
import re

_SCHEME = r"\b[a-z][a-z0-9+]+:/"  # a `Path` keeps only one of the two slashes
_ADDRESS = re.compile(_SCHEME + r"""(?:[^\s'"]|(?<=Bearer) )*[^\s'".,:;)]""", re.IGNORECASE)
_CREDENTIAL = re.compile(
    r"auth|token|^sig$|signature|secret|credential|passw|expires|^x-amz|^x-goog|^xrd|^cap\.", re.IGNORECASE
)
_HARMLESS = re.compile(r".*\.root|~[0-9a-f]{8}")


def public_address(address: str) -> str:
    """Without a user's name, a password or a query.

    A query stays only where it must be what names the file. Any part of it that might be secret is then a digest.
    """
    if not re.match(_SCHEME, address, re.IGNORECASE):
        return address
    place, _, query = address.partition("?")
    place = re.sub("(://?)[^/]*@", r"\1", place, count=1)
    if place.endswith(".root"):
        return place
    kept = []
    for parameter in filter(None, query.split("&")):
        name, equals, value = parameter.partition("=") if "=" in parameter else ("", "", parameter)
        if not _CREDENTIAL.search(name):
            shown = value if _HARMLESS.fullmatch(value) else f"~{hashlib.sha256(value.encode()).hexdigest()[:8]}"
            kept.append(name + equals + shown)
    return f"{place}?{'&'.join(kept)}" if kept else place


def public_text(text: str) -> str:
    """With each address in its public form."""
    return _ADDRESS.sub(lambda found: public_address(found[0]), text)
