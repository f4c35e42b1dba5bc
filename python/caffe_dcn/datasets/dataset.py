"""What every layout provides."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from caffe_dcn.errors import DcnError, explaining

IGNORED = 255
"""The label of pixels that count for nothing, whichever value the user's masks give them."""


@dataclass(frozen=True)
class Entry:
    image: Path
    mask: Path


class Dataset(ABC):
    def __init__(self, root: Path, classes: list[str]) -> None:
        self.root = root
        self.classes = classes

    @abstractmethod
    def splits(self) -> list[str]: ...

    @abstractmethod
    def _entries(self, split: str) -> list[Entry]: ...

    def entries(self, split: str) -> list[Entry]:
        if split not in self.splits():
            known = ", ".join(self.splits()) or "none"
            raise DcnError(f"{self.root} has no split '{split}'; it has: {known}")
        if not (entries := self._entries(split)):
            raise DcnError(f"split '{split}' of {self.root} has no images")
        return entries

    def labels(self, ignore_label: int) -> dict[int, int]:
        """The class index of each value that a mask may hold."""
        return {index: index for index in range(len(self.classes))} | {ignore_label: IGNORED}


def read_lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, stripped, by their number."""
    with explaining(f"{path} must be UTF-8 text", UnicodeError):
        lines = path.read_text("utf-8-sig").split("\n")
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}


def read_classes(path: Path) -> list[str]:
    classes = list(read_lines(path).values())
    if not 2 <= len(classes) <= IGNORED:
        raise DcnError(
            f"{path} must name 2 to {IGNORED} classes, one a line; it has {len(classes)}"
        )
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise DcnError.listing(f"{path} names these classes more than once", repeated)
    return classes
