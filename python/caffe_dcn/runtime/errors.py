"""The error that users can do something about."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class DcnError(Exception):
    """Bad input or a missing file. The command line prints it without a traceback."""

    @classmethod
    def listing(cls, heading: str, items: Iterable[str]) -> DcnError:
        return cls("\n  ".join([f"{heading}:", *items]))


def flag(name: str, value: object) -> bool:
    """Text such as "no" would count as true."""
    if value is not None and not (getattr(value, "shape", ()) == () and value in (False, True)):
        raise DcnError(f"{name} must be True or False, got {value!r}")
    return bool(value)


@contextmanager
def explaining(context: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turns a library's errors of these kinds into ours, with what we were doing in front."""
    try:
        yield
    except kinds as error:
        raise DcnError(f"{context}: {getattr(error, 'strerror', None) or error}") from error
