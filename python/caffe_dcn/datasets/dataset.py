"""What every layout provides."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.files import within_limit
from caffe_dcn.pycaffe import Message

IGNORED = 255
"""The label of pixels that count for nothing, whichever value the user's masks give them."""

Size = tuple[int, int]  # height and width


@dataclass(frozen=True)
class Entry:
    image: Path
    labels: Path  # the file that holds them
    id: str = ""  # as in ImageSample


class Dataset(ABC):
    def __init__(self, root: Path, classes: list[str]) -> None:
        self.root = root
        self.classes = classes

    @abstractmethod
    def splits(self) -> list[str]: ...

    @abstractmethod
    def _entries(self, split: str) -> list[Entry]: ...

    @abstractmethod
    def annotate(self, entry: Entry, size: Size, record: Message, ignore_label: int) -> set[int]:
        """Adds the labels to an image's record, and returns the classes among them."""

    def entries(self, split: str) -> list[Entry]:
        """A name such as train+val joins splits."""
        if split not in self.splits():
            if "+" in split:
                return [entry for part in split.split("+") for entry in self.entries(part)]
            known = ", ".join(self.splits()) or "none"
            raise DcnError(f"{self.root} has no split '{split}'; it has: {known}")
        if not (entries := self._entries(split)):
            raise DcnError(f"split '{split}' of {self.root} has no images")
        return entries


def read_lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, stripped, by their number."""
    with explaining(f"{path} must be UTF-8 text", UnicodeError):
        lines = within_limit(path).read_text("utf-8-sig").split("\n")
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}


def read_classes(path: Path, least: int = 2, most: int = IGNORED) -> list[str]:
    classes = list(read_lines(path).values())
    if not least <= len(classes) <= most:
        raise DcnError(
            f"{path} must name {least} to {most} classes, one a line; it has {len(classes)}"
        )
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise DcnError.listing(f"{path} names these classes more than once", repeated)
    return classes
