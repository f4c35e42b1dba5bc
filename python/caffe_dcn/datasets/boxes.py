"""Datasets whose labels are boxes around objects."""

import math
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from caffe_dcn.datasets.dataset import Dataset, Entry, Labelled, Size
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2

BACKGROUND = "background"
ANY_OBJECT = [BACKGROUND, "object"]
"""The classes of a model that tells no objects apart."""

CategoryIds = list[int | None]
Object = caffe_pb2.ImageSample.Object


class BoxDataset(Dataset):
    """Class 0 is the background, which no object has."""

    def __init__(self, root: Path, classes: list[str]) -> None:
        if len(classes) < 2:
            raise DcnError(f"{root} names no class of objects")
        if len(set(classes)) < len(classes):
            raise DcnError(f"{root}: '{BACKGROUND}' cannot be a class of objects; rename it")
        super().__init__(root, classes)
        self._labels = {class_name(name): label for label, name in enumerate(classes) if label}

    def category_ids(self, split: str) -> CategoryIds | None:
        """COCO's number for each class in a split. None has one if its parts disagree."""
        return None

    @abstractmethod
    def _objects(self, entry: Entry, size: Size) -> Iterator[tuple[str, Message]]:
        """The class name and the unlabelled Object of each. May raise ValueError or KeyError."""

    def annotate(self, entry: Entry, size: Size, record: Message, ignore_label: int) -> Labelled:
        record.id = entry.id
        where = f"{entry.labels}, for {entry.image.name}"
        try:
            for name, found in self._objects(entry, size):
                found.label = 1 if self.classes == ANY_OBJECT else self._label(name)
                record.object.append(found)
        except KeyError as error:
            raise DcnError(f"{where}: an object has no {error}") from error
        except (ValueError, TypeError, OverflowError) as error:
            raise DcnError(f"{where}: {error}") from error
        return Labelled({it.label for it in record.object if not (it.difficult or it.crowd)})

    def _label(self, name: str) -> int:
        if name not in self._labels:
            raise ValueError(f"'{name}' is none of the {len(self._labels)} classes")
        return self._labels[name]


def class_name(text: object) -> str:
    """Names that look alike are alike, whatever their white space or their way to add accents."""
    name = unicodedata.normalize("NFC", " ".join(str(text).split()))
    if text is None or not name or any(unicodedata.category(it) == "Cc" for it in name):
        raise ValueError(f"{text!r} is no name for a class")
    return name


def numbers(values: Iterable[str | float]) -> list[float]:
    parsed = [float(value) for value in values]
    if not all(map(math.isfinite, parsed)):
        raise ValueError(f"{parsed} are not all finite")
    return parsed


def require_pixels(corners: Sequence[float]) -> None:
    if 0 < max(corners) <= 1.001 and any(value % 1 for value in corners):
        raise ValueError(f"the box {corners} is in fractions of the image; it must be in pixels")


def require_size(recorded: Iterable[str | float | None], size: Size) -> None:
    """Boxes drawn on a picture of another size would miss their objects. 0 means unknown."""
    height, width = numbers(side or 0 for side in recorded)
    if height and width and (height, width) != size:
        turned = " (after any EXIF rotation)" if (width, height) == size else ""
        raise ValueError(
            f"was labelled at {width:g}x{height:g}, but the image is {size[1]}x{size[0]}{turned}"
        )
