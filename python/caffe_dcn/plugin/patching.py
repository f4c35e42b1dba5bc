"""Reads the unified diffs in patches/, and finds where each hunk belongs in a tree's file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from caffe_dcn.plugin.blocks import ADDED, KEPT, REMOVED, ChangedFile

PATCHES = Path(__file__).with_name("patches")

_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+).*\n((?:(?:[-+ ].*)?\n)+)", re.MULTILINE)
_CONTEXT = 3


@dataclass(frozen=True)
class Hunk:
    patch: str
    path: str
    line: int  # in BVLC Caffe, after all earlier hunks
    lines: list[tuple[str, str]]

    def __str__(self) -> str:
        first = next(line for state, line in self.lines if state != KEPT)
        return f"{self.path} near line {self.line}, for {self.patch}: {first.strip()}"

    def apply(self, file: ChangedFile) -> bool:
        """False if it does not fit. A fork may have moved it, changed its context or made it."""
        present = [line.strip() for line in file.lines()]
        changed = [i for i, (state, _) in enumerate(self.lines) if state != KEPT]
        for context in range(_CONTEXT, -1, -1):
            lines = self.lines[max(changed[0] - context, 0) : changed[-1] + 1 + context]
            old, new = (
                [line.strip() for state, line in lines if state != other]
                for other in (ADDED, REMOVED)
            )
            starts = _places(old, present) if any(old) else []
            if len(starts) == 1 or (starts and context == _CONTEXT):
                file.change(min(starts, key=lambda it: abs(it + 1 - self.line)), lines)
                return True
            if starts:
                return False  # with less context it would be a guess
            if context and any(new) and _places(new, present):
                return True
        return False


def _places(wanted: list[str], lines: list[str]) -> list[int]:
    return [
        i
        for i, line in enumerate(lines)
        if line == wanted[0] and lines[i : i + len(wanted)] == wanted
    ]


def hunks() -> Iterator[Hunk]:
    """In the order in which they apply."""
    for patch in sorted(PATCHES.glob("*.patch")):
        _description, *parts = re.split(r"(?m)^--- a/(.*)\n\+\+\+ .*\n", patch.read_text("ascii"))
        for path, diff in zip(parts[::2], parts[1::2]):
            for line, body in _HUNK.findall(diff):
                lines = [(it[:1] or KEPT, it[1:] + "\n") for it in body[:-1].split("\n")]
                yield Hunk(patch.name, path, int(line), lines)
