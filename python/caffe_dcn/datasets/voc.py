"""The PASCAL VOC layout, with masks or with boxes."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from caffe_dcn.datasets.boxes import (
    BACKGROUND,
    BoxDataset,
    Object,
    class_name,
    numbers,
    require_size,
)
from caffe_dcn.datasets.dataset import Entry, Size, read_classes, read_lines
from caffe_dcn.datasets.masks import MaskDataset
from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.files import within_limit
from caffe_dcn.images import is_image_file
from caffe_dcn.pycaffe import Message

CLASSES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog
horse motorbike person pottedplant sheep sofa train tvmonitor"""
MASK_LISTS, BOX_LISTS = "ImageSets/Segmentation", "ImageSets/Main"

_MAX_CLASSES = 10_000
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def voc_folders(root: Path, lists: str) -> list[Path]:
    """`root` may be the dataset, VOCdevkit or the folder above that."""
    if (root / lists).is_dir():
        return [root]
    folders = [*root.glob("VOC*"), *root.glob("VOCdevkit/VOC*")]
    return sorted(folder for folder in folders if (folder / lists).is_dir())


def _images(folder: Path, names: list[str], suffix: str) -> list[Path]:
    """Each name's file: with the usual suffix if that exists, or else with any other."""
    others = {p.stem: p for p in sorted(folder.glob("*")) if is_image_file(p)}
    usual = (folder / f"{name}{suffix}" for name in names)
    return [path if path.exists() else others.get(path.stem, path) for path in usual]


class Voc(MaskDataset):
    def __init__(self, root: Path) -> None:
        own = root / "classes.txt"
        super().__init__(root, read_classes(own) if own.is_file() else CLASSES.split())

    def splits(self) -> list[str]:
        return sorted(path.stem for path in (self.root / MASK_LISTS).glob("*.txt"))

    def _entries(self, split: str) -> list[Entry]:
        names = list(read_lines(self.root / MASK_LISTS / f"{split}.txt").values())
        images = _images(self.root / "JPEGImages", names, ".jpg")
        return list(map(Entry, images, _images(self.root / "SegmentationClass", names, ".png")))


class VocDetection(BoxDataset):
    """With several years at once, splits are named such as 2007_trainval."""

    def __init__(self, root: Path, folders: list[Path], classes: list[str] | None) -> None:
        super().__init__(root, classes or [BACKGROUND, *_class_names(root, folders)])
        self._lists = {}
        for folder in folders:
            year = f"{folder.name.removeprefix('VOC')}_" if len(folders) > 1 else ""
            for path in (folder / BOX_LISTS).glob("*.txt"):
                # Lists such as cat_train.txt are for classification.
                if path.stem.rpartition("_")[0] not in self.classes:
                    self._lists[year + path.stem] = path

    def splits(self) -> list[str]:
        return sorted(self._lists)

    def _entries(self, split: str) -> list[Entry]:
        folder = self._lists[split].parents[2]
        names = list(read_lines(self._lists[split]).values())
        annotations = [folder / "Annotations" / f"{name}.xml" for name in names]
        return list(map(Entry, _images(folder / "JPEGImages", names, ".jpg"), annotations, names))

    def _objects(self, entry: Entry, size: Size) -> Iterator[tuple[str, Message]]:
        annotation = _parse(entry.labels)
        require_size((_text(annotation, f"size/{side}") for side in ("height", "width")), size)
        for element in annotation.findall("object"):  # not the parts of a person
            fields = {it.tag: it.text or "" for it in element.findall("bndbox/*")}
            corners = numbers(fields[tag] for tag in ("xmin", "ymin", "xmax", "ymax"))
            x1, y1 = (max(value - 1, 0) for value in corners[:2])
            x2, y2 = min(corners[2], size[1]) - 1, min(corners[3], size[0]) - 1
            if x2 < x1 or y2 < y1:
                raise ValueError(f"the box {corners} is reversed, or off the image")
            if (flag := _text(element, "difficult").lower()) not in _FLAGS:
                raise ValueError(f"<difficult> must be 0 or 1, got '{flag}'")
            found = Object(x1=x1, y1=y1, x2=x2, y2=y2, difficult=_FLAGS[flag])
            yield class_name(_text(element, "name")), found


def _parse(path: Path) -> ElementTree.Element:
    with explaining(str(path), OSError, ElementTree.ParseError, ValueError, LookupError):
        root = ElementTree.parse(within_limit(path)).getroot()
    if root.tag.lower() != "annotation":
        raise DcnError(f"{path}: holds <{root.tag}>, not a VOC <annotation>")
    return root


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _class_names(root: Path, folders: list[Path]) -> list[str]:
    """Those of classes.txt, or else all that the annotations use, sorted."""
    for folder in (root, *folders):
        if (folder / "classes.txt").is_file():
            with explaining(str(folder / "classes.txt"), ValueError):
                listed = list(
                    map(class_name, read_classes(folder / "classes.txt", 1, _MAX_CLASSES))
                )
            return listed[1:] if re.fullmatch("_*background_*", listed[0].lower()) else listed
    names: set[str] = set()
    problems = []  # if there are classes, these are reported with the split that lists them
    for path in (path for folder in folders for path in folder.glob("Annotations/**/[!.]*.xml")):
        try:
            with explaining(str(path), ValueError):
                names.update(class_name(_text(it, "name")) for it in _parse(path).findall("object"))
        except DcnError as error:
            problems.append(str(error))
    if problems and not names:
        raise DcnError.listing("no annotation can be read", problems)
    return sorted(names)
