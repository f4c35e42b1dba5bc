"""Changes to Caffe's files, as marked blocks that keep the lines they replace and can be undone."""

from __future__ import annotations

import re
from itertools import groupby

_BLOCK = re.compile(r"^(//|#) BEGIN caffe-dcn\n(.*?)^\1 END caffe-dcn\n", re.DOTALL | re.MULTILINE)
KEPT, REMOVED, ADDED = " ", "-", "+"


def without_our_blocks(text: str) -> str:
    return _BLOCK.sub(lambda it: "".join(re.findall(f"(?m)^{it[1]} was: (.*\n)", it[2])), text)


class ChangedFile:
    """A file's lines, each marked as in a patch."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self._lines = [(KEPT, line) for line in re.findall(r".*\n|.+", text)]

    def lines(self) -> list[str]:
        """As they now read."""
        return [line for state, line in self._lines if state != REMOVED]

    def change(self, start: int, changes: list[tuple[str, str]]) -> None:
        """Applies marked lines from that one of lines() on."""
        present = [i for i, (state, _) in enumerate(self._lines) if state != REMOVED]
        position = (*present, len(self._lines))[start]
        for state, line in changes:
            while position < len(self._lines) and self._lines[position][0] == REMOVED:
                position += 1
            if state == ADDED:
                self._lines.insert(position, (ADDED, line))
            elif state == REMOVED and self._lines[position][0] == ADDED:
                del self._lines[position]
                continue
            elif state == REMOVED:
                self._lines[position] = REMOVED, self._lines[position][1]
            position += 1

    def text(self) -> str:
        mark = "//" if self.path.endswith(("pp", ".cu", ".proto")) else "#"
        parts: list[str] = []
        for is_kept, group in groupby(self._lines, lambda it: it[0] == KEPT):
            run = list(group)
            old = [f"{mark} was: {line}" for state, line in run if state == REMOVED]
            new = [line for state, line in run if state != REMOVED]
            parts += (
                new
                if is_kept
                else [f"{mark} BEGIN caffe-dcn\n", *old, *new, f"{mark} END caffe-dcn\n"]
            )
        return "".join(parts)
