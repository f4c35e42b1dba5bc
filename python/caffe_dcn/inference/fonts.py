"""A font for each class name, whatever its script."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

from PIL import ImageFont


class Lettering(NamedTuple):
    text: str
    font: ImageFont.FreeTypeFont


def lettering(text: str, size: int) -> Lettering:
    """Letters that no installed font has are spelt as their numbers, rather than as empty boxes."""
    text = " ".join(text.split())
    if path := _font_for(frozenset(text)):
        return Lettering(text, _sized(path, size))
    known = _letters(_usual_font())
    spelt = "".join(it if ord(it) in known else f"[{ord(it):X}]" for it in text)
    return Lettering(spelt, _sized(_usual_font(), size))


def has_font(text: str) -> bool:
    return _font_for(frozenset(" ".join(text.split()))) is not None


@cache
def _usual_font() -> str:
    return str(
        distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    )


def _font_for(letters: frozenset[str]) -> str | None:
    if all(" " <= it <= "~" for it in letters):
        return _usual_font()
    return next((it for it in _fonts() if _letters(it).issuperset(map(ord, letters))), None)


def _fonts() -> Iterator[str]:
    yield _usual_font()
    yield from _installed_fonts()


@cache
def _installed_fonts() -> list[str]:
    """Regular weights first, and Unifont, which has every letter but coarsely, last."""
    from matplotlib.font_manager import findSystemFonts  # slow to import, and seldom needed

    return sorted(findSystemFonts(), key=lambda it: ("unifont" in it, "Regular" not in it, it))


@cache
def _letters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):  # a damaged font, or one of fixed sizes
        _sized(path, 12)
        return frozenset(FT2Font(path).get_charmap())
    return frozenset()


@cache
def _sized(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)
