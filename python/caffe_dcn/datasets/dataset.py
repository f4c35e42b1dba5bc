"""What every layout provides."""

import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import within_limit
from caffe_dcn.runtime.pycaffe import Message

IGNORED = 255
"""The label of pixels that count for nothing, whichever value the user's masks give them."""

Size = tuple[int, int]  # height and width


@dataclass(frozen=True)
class Entry:
    image: Path
    labels: Path  # the file that holds them
    id: str = ""  # as in ImageSample


@dataclass(frozen=True)
class Labelled:
    classes: set[int]  # those that an image shows
    # Images are read on many threads, and then compared with the earlier ones in order.
    compare: Callable[[], None] = lambda: None


class Dataset(ABC):
    def __init__(self, root: Path, classes: list[str]) -> None:
        self.root = root
        self.classes = classes

    @abstractmethod
    def splits(self) -> list[str]: ...

    @abstractmethod
    def _entries(self, split: str) -> list[Entry]: ...

    @abstractmethod
    def annotate(self, entry: Entry, size: Size, record: Message, ignore_label: int) -> Labelled:
        """Adds the labels to an image's record."""

    def entries(self, split: str, training: bool = False) -> list[Entry]:
        """Each image once, however often it is listed."""
        entries: dict[str, Entry] = {}
        for part in self.parts(split):
            listed = self._listed(part)
            own: dict[str, Entry] = {}
            for entry in listed:
                first = own.setdefault(os.path.normpath(entry.image), entry)
                if (os.path.normpath(first.labels), first.id) != (
                    os.path.normpath(entry.labels),
                    entry.id,
                ):
                    one, other = (f"{it.labels} {it.id}".strip() for it in (first, entry))
                    raise DcnError(
                        f"{entry.image} is labelled twice in split '{part}', "
                        f"by {one} and by {other}; keep one"
                    )
            entries |= {image: it for image, it in own.items() if image not in entries}
        return list(entries.values())

    def _listed(self, split: str) -> list[Entry]:
        if not (listed := self._entries(split)):
            raise DcnError(f"split '{split}' of {self.root} has no images")
        return listed

    def parts(self, split: str) -> list[str]:
        """A name such as train+val joins splits."""
        parts = [split] if split in self.splits() else split.split("+")
        if unknown := [part for part in parts if part not in self.splits()]:
            known = ", ".join(self.splits()) or "none"
            raise DcnError(f"{self.root} has no split '{unknown[0]}'; it has: {known}")
        return parts


def numbered_classes(count: int) -> list[str]:
    """Where no file names them."""
    return [f"class {index}" for index in range(count)]


def is_background(name: str) -> bool:
    return bool(re.fullmatch("_*background_*", name.lower()))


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
