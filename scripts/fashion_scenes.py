"""Composes a dataset of masks and boxes from Fashion-MNIST, for the quick start.

Usage: python fashion_scenes.py DIR

Each scene has a few tinted and rotated products of very different sizes on a smooth background.
The classes are Zalando Research's labels; masks and boxes are computed from the products' outlines.
Held-out scenes show products from Fashion-MNIST's test set only.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from fashion_mnist import ITEM_SIDE, Bytes, read_split

CLASSES = "background,T-shirt,trousers,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot"
SIDE = 161  # 16n + 1 puts a stride-16 network's features on all four edges
SPLITS = {"train": 1200, "val": 200}
PRODUCT_SIDES = 42, 140


def places(random: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
    """The centres and sides of up to four squares that overlap only a little, the largest first."""
    taken: list[tuple[np.ndarray, float]] = []
    for side in sorted(np.geomspace(*PRODUCT_SIDES)[random.integers(50, size=4)], reverse=True):
        for centre in random.uniform(0.4 * side, SIDE - 0.4 * side, (30, 2)):
            if all(np.abs(centre - other).max() > 0.42 * (side + its) for other, its in taken):
                taken.append((centre, side))
                yield centre, side
                break


def compose(
    random: np.random.Generator, items: Bytes, labels: Bytes
) -> tuple[Bytes, Bytes, list[dict[str, Any]]]:
    """An image, its mask, and its objects as COCO describes them."""
    corners = random.uniform(0, 90, (3, 3, 3)).astype(np.float32)
    image = np.asarray(cv2.resize(corners, (SIDE, SIDE)))
    mask = np.zeros((SIDE, SIDE), np.uint8)
    objects = []
    for centre, side in places(random):
        index, middle = random.integers(len(items)), (ITEM_SIDE - 1) / 2
        rotation = cv2.getRotationMatrix2D(
            (middle, middle), random.uniform(-25, 25), side / ITEM_SIDE
        )
        placement = np.asarray(rotation, np.float64)
        placement[:, 2] += centre - middle
        shade = cv2.warpAffine(items[index], placement, (SIDE, SIDE))
        outline = cv2.morphologyEx(items[index], cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 10
        inside = cv2.warpAffine(outline.astype(np.float32), placement, (SIDE, SIDE)) > 0.5
        image[inside] = (70 + 0.72 * shade[inside, None]) * random.uniform(0.7, 1, 3)
        mask[inside] = labels[index] + 1
        box = cv2.boundingRect(inside.astype(np.uint8))
        objects.append(
            {"category_id": int(labels[index]) + 1, "bbox": box, "area": int(inside.sum())}
        )
    return image.astype(np.uint8), mask, objects


def write_dataset(folder: Path) -> None:
    random = np.random.default_rng(0)
    categories = [{"id": i, "name": name} for i, name in enumerate(CLASSES.split(",")) if i]
    for split, count in SPLITS.items():
        items, labels = read_split(split)
        for subfolder in (split, f"{split}-masks", "annotations"):
            (folder / subfolder).mkdir(parents=True, exist_ok=True)
        names = [f"{i:04}.png" for i in range(count)]
        annotations: list[dict[str, Any]] = []
        for number, name in enumerate(names):
            image, mask, objects = compose(random, items, labels)
            for subfolder, pixels in ((split, image), (f"{split}-masks", mask)):
                (folder / subfolder / name).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
            for found in objects:
                annotations.append(found | {"id": len(annotations) + 1, "image_id": number})
        pairs = "".join(f"{split}/{name} {split}-masks/{name}\n" for name in names)
        (folder / f"{split}.txt").write_text(pairs)
        images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        (folder / f"annotations/instances_{split}.json").write_text(json.dumps(coco))
    (folder / "classes.txt").write_text(CLASSES.replace(",", "\n") + "\n")


if __name__ == "__main__":
    write_dataset(Path(sys.argv[1]))
