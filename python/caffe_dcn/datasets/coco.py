"""The COCO layout, as downloaded and as labelling tools export it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caffe_dcn.datasets.boxes import (
    ANY_OBJECT,
    BACKGROUND,
    BoxDataset,
    CategoryIds,
    Object,
    class_name,
    numbers,
    require_pixels,
    require_size,
)
from caffe_dcn.datasets.dataset import Entry, Size, is_background
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import within_limit
from caffe_dcn.runtime.pycaffe import Message


def coco_splits(root: Path) -> dict[str, Path]:
    """Each split's JSON file. train2017 goes by train, unless there is a train2014 too."""
    files = {path.parent.name: path for path in root.glob("*/_annotations.coco.json")}
    for prefix in ("image_info_", "instances_"):
        files |= {p.stem.removeprefix(prefix): p for p in root.glob(f"annotations/{prefix}*.json")}
    short = {
        name: re.sub(r"^valid(ation)?$", "val", re.sub(r"(?<=\D)\d{4}$", "", name.lower()))
        for name in files
    }
    uses = Counter(short.values())
    return {short[name] if uses[short[name]] == 1 else name: files[name] for name in sorted(files)}


class _AnnotationFile:
    def __init__(self, path: Path) -> None:
        problem = f"{path} is not a COCO annotation file"
        with (
            explaining(
                problem, ValueError, TypeError, AttributeError, OverflowError, RecursionError
            ),
            explaining(f"{problem}; it lacks", KeyError),
        ):
            contents = json.loads(within_limit(path).read_bytes())
            self.images = {_id(image["id"]): image for image in contents["images"]}
            self.file_names = {key: str(image["file_name"]) for key, image in self.images.items()}
            self.annotations: dict[str, list[dict[str, Any]]] = defaultdict(list)
            used = set()
            by_id: dict[str, dict[str, Any]] = {}
            for annotation in contents.get("annotations", ()):
                annotation["segmentation"] = None  # most of the file, and of no use here
                if annotation.get("id") is not None:
                    first = by_id.setdefault(_id(annotation["id"]), annotation)
                    if first != annotation:
                        raise DcnError(
                            f"{path} gives several objects the id {annotation['id']}; renumber them"
                        )
                    if first is not annotation:
                        continue
                self.annotations[_id(annotation["image_id"])].append(annotation)
                used.add(int(annotation["category_id"]))
            # Some tools list the dataset's name as a category, of which the others are kinds.
            categories = sorted(contents["categories"], key=lambda it: int(it["id"]))
            parents = Counter(it.get("supercategory") for it in categories)
            self.categories = {
                int(it["id"]): class_name(it["name"])
                for it in categories
                if int(it["id"]) in used
                or not (
                    is_background(str(it["name"]))
                    or (parents[it["name"]] and it.get("supercategory") != it["name"])
                )
            }
            if len({(int(it["id"]), it["name"]) for it in categories}) > len(
                {int(it["id"]) for it in categories}
            ):
                raise DcnError(f"{path} gives several categories the same id")
        if len(self.images) < len(contents["images"]):
            raise DcnError(f"{path} gives several images the same id")
        if strays := sorted(self.annotations.keys() - self.images.keys()):
            raise DcnError(f"{path} has objects of images that it does not list: {strays[:5]}")
        if repeated := [name for name, n in Counter(self.categories.values()).items() if n > 1]:
            raise DcnError.listing(f"{path} names these categories more than once", repeated)


def _id(value: object) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


class Coco(BoxDataset):
    def __init__(self, root: Path, classes: list[str] | None) -> None:
        self._splits = coco_splits(root)
        self._files: dict[Path, _AnnotationFile] = {}
        if not classes:
            naming = self._splits.get("train") or next(iter(self._splits.values()))
            classes = [BACKGROUND, *self._file(naming).categories.values()]
        super().__init__(root, classes)

    def category_ids(self, split: str) -> CategoryIds | None:
        found = []
        for part in self.parts(split):
            ids = {name: key for key, name in self._file(self._splits[part]).categories.items()}
            if self.classes == ANY_OBJECT:  # COCO's tools score proposals under any listed category
                ids = {ANY_OBJECT[1]: min(ids.values(), default=1)}
            found.append([None, *(ids.get(class_name(it)) for it in self.classes[1:])])
        return found[0] if all(it == found[0] for it in found) else [None] * len(self.classes)

    def splits(self) -> list[str]:
        return list(self._splits)

    def _file(self, path: Path) -> _AnnotationFile:
        if path not in self._files:
            self._files[path] = _AnnotationFile(path)
        return self._files[path]

    def _entries(self, split: str) -> list[Entry]:
        path = self._splits[split]
        name = re.sub("^(instances|image_info)_|-dev", "", path.stem)
        folders = [self.root / name, self.root / "images" / name, self.root / "images"]
        folder = next(filter(Path.is_dir, folders), folders[0])
        if path.name.startswith("_"):
            folder = path.parent
        names = self._file(path).file_names
        return [Entry(folder / file.replace("\\", "/"), path, key) for key, file in names.items()]

    def _objects(self, entry: Entry, size: Size) -> Iterator[tuple[str, Message]]:
        file = self._file(entry.labels)
        require_size(map(file.images[entry.id].get, ("height", "width")), size)
        for annotation in file.annotations.get(entry.id, ()):
            if len(box := numbers(annotation["bbox"])) != 4:
                raise ValueError(f"the box {box} is not x, y, width and height")
            x, y, width, height = box
            if min(width, height, size[1] - x, size[0] - y, x + width, y + height) < 0:
                raise ValueError(f"the box {box} is reversed, or off the image")
            if not width or not height:  # a stray click
                continue
            require_pixels([x, y, width, height])
            if (category := int(annotation["category_id"])) not in file.categories:
                raise ValueError(f"category {category} is not listed")
            # Unclipped, so that scores equal those of COCO's own tools.
            yield (
                file.categories[category],
                Object(
                    x1=x,
                    y1=y,
                    x2=x + width - 1,
                    y2=y + height - 1,
                    crowd=bool(int(annotation.get("iscrowd") or 0)),
                    difficult=bool(int(annotation.get("ignore") or 0)),
                    area=float(annotation.get("area") or width * height),
                ),
            )
