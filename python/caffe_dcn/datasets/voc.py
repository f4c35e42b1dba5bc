"""The PASCAL VOC layout, with masks or with boxes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from caffe_dcn.datasets.boxes import BACKGROUND, BoxDataset, class_name
from caffe_dcn.datasets.dataset import (
    Entry,
    Size,
    is_background,
    numbered_classes,
    read_classes,
    read_lines,
)
from caffe_dcn.datasets.masks import MaskDataset
from caffe_dcn.datasets.voc_xml import Annotation
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.images import has_photo_name
from caffe_dcn.runtime.pycaffe import Message

CLASSES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog
horse motorbike person pottedplant sheep sofa train tvmonitor"""
MASK_LISTS, BOX_LISTS = "ImageSets/Segmentation", "ImageSets/Main"

_CLASS_FILES = "classes.txt", "class_names.txt"  # the second is LabelMe's
_MAX_CLASSES = 10_000
_CHALLENGE_ID = re.compile(r"20(0[7-9]|1[0-2])_\d{6}")


def voc_folders(root: Path, lists: str) -> list[Path]:
    """`root` may be the dataset, VOCdevkit or the folder above that."""
    if (root / lists).is_dir():
        return [root]
    folders = [*root.glob("VOC*"), *root.glob("VOCdevkit/VOC*")]
    return sorted(folder for folder in folders if (folder / lists).is_dir())


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and not path.name.startswith(".")


def _files(
    folder: Path, ids: list[str], suffix: str, suits: Callable[[Path], bool] = has_photo_name
) -> list[Path]:
    """Each id's file: with the usual suffix if that exists, or else with the one other."""

    @cache
    def by_stem(subfolder: Path) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in filter(suits, sorted(subfolder.glob("*"))):
            found[path.stem].append(path)
        return found

    def file(name: str) -> Path:
        if (usual := folder / f"{name}{suffix}").exists():
            return usual
        if len(others := by_stem(usual.parent).get(usual.stem, [usual])) > 1:
            raise DcnError.listing(
                f"'{name}' may be any of these files; keep one", map(str, others)
            )
        return others[0]

    return list(map(file, ids))


def _ids(listing: Path) -> list[str]:
    """People also list the photos' file names."""
    ids = (line.replace("\\", "/") for line in read_lines(listing).values())
    photos = listing.parents[2] / "JPEGImages"
    return [
        it.rpartition(".")[0] if has_photo_name(Path(it)) and (photos / it).is_file() else it
        for it in ids
    ]


def _class_file(*folders: Path) -> Path | None:
    return next(filter(Path.is_file, (it / name for it in folders for name in _CLASS_FILES)), None)


class Voc(MaskDataset):
    def __init__(self, root: Path) -> None:
        if file := _class_file(root):
            first, *others = read_classes(file)
            classes = [BACKGROUND if is_background(first) else first, *others]
        else:
            classes = CLASSES.split()
            classes = classes if _is_the_challenges(root) else numbered_classes(len(classes))
        super().__init__(root, classes)

    def splits(self) -> list[str]:
        return sorted(path.stem for path in (self.root / MASK_LISTS).glob("[!.]*.txt"))

    def _entries(self, split: str) -> list[Entry]:
        ids = _ids(self.root / MASK_LISTS / f"{split}.txt")
        images = _files(self.root / "JPEGImages", ids, ".jpg")
        return list(
            map(Entry, images, _files(self.root / "SegmentationClass", ids, ".png"), strict=True)
        )


def _is_the_challenges(root: Path) -> bool:
    """People give their own data VOC's folder names, but not its ids or all of its classes."""
    ids = [it for path in (root / MASK_LISTS).glob("[!.]*.txt") for it in _ids(path)]
    if ids and all(map(_CHALLENGE_ID.fullmatch, ids)):
        return True
    return (root / "Annotations").is_dir() and _used_names([root]) == CLASSES.split()[1:]


class VocDetection(BoxDataset):
    """With several years at once, splits are named such as 2007_trainval."""

    def __init__(self, root: Path, folders: list[Path], classes: list[str] | None) -> None:
        super().__init__(root, classes or [BACKGROUND, *_class_names(root, folders)])
        self._lists = {}
        for folder in folders:
            year = f"{folder.name.removeprefix('VOC')}_" if len(folders) > 1 else ""
            for path in (folder / BOX_LISTS).glob("[!.]*.txt"):
                if not _is_for_classification(path):
                    self._lists[year + path.stem] = path

    def splits(self) -> list[str]:
        return sorted(self._lists)

    def _entries(self, split: str) -> list[Entry]:
        folder, ids = self._lists[split].parents[2], _ids(self._lists[split])
        annotations = _files(folder / "Annotations", ids, ".xml", _is_xml)
        return list(
            map(Entry, _files(folder / "JPEGImages", ids, ".jpg"), annotations, ids, strict=True)
        )

    def _objects(self, entry: Entry, size: Size) -> Iterator[tuple[str, Message]]:
        return Annotation(entry.labels).objects(size)


def _is_for_classification(listing: Path) -> bool:
    """Lists such as cat_train.txt follow each id with 1, 0 or -1."""
    with listing.open("rb") as file:
        return "_" in listing.stem and bool(re.search(rb"\S\s+(-?1|0)\s*$", file.readline(4096)))


def _class_names(root: Path, folders: list[Path]) -> list[str]:
    """Those of classes.txt, or else all that the annotations use."""
    if not (file := _class_file(root, *folders)):
        return _used_names(folders)
    with explaining(str(file), ValueError):
        listed = list(map(class_name, read_classes(file, 1, _MAX_CLASSES)))
    return listed[1:] if is_background(listed[0]) else listed


def _used_names(folders: list[Path]) -> list[str]:
    names: set[str] = set()
    problems = []  # if there are classes, these are reported with the split that lists them
    for path in filter(
        _is_xml, (it for folder in folders for it in folder.glob("Annotations/**/*"))
    ):
        try:
            with explaining(str(path), ValueError):
                names.update(Annotation(path).names())
        except DcnError as error:
            problems.append(str(error))
    if problems and not names:
        raise DcnError.listing("no annotation can be read", problems)
    return sorted(names)
