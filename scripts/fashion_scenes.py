"""Composes a labelled segmentation dataset from Fashion-MNIST, for the quick start.

Usage: python fashion_scenes.py DIR

Each scene has a few tinted, scaled and rotated products on a smooth background. The classes are
Zalando Research's labels; the masks are computed from the products' outlines. Held-out scenes
show products from Fashion-MNIST's test set only.
"""

import gzip
import sys
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

SOURCE = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
CLASSES = "background,T-shirt,trousers,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot"
SIDE = 161  # 16n + 1 puts a stride-16 network's features on all four edges
ITEM_SIDE = 28
SPLITS = {"train": ("train", 1200), "val": ("t10k", 200)}

Bytes = NDArray[np.uint8]


def read_idx(name: str, header_size: int) -> Bytes:
    return np.frombuffer(
        gzip.decompress((SOURCE / name).read_bytes()), np.uint8, offset=header_size
    )


def compose(random: np.random.Generator, items: Bytes, labels: Bytes) -> tuple[Bytes, Bytes]:
    corners = random.uniform(0, 90, (3, 3, 3)).astype(np.float32)
    image = np.asarray(cv2.resize(corners, (SIDE, SIDE)))
    mask = np.zeros((SIDE, SIDE), np.uint8)
    # One product to a quarter, so that they overlap only a little.
    for quarter in random.permutation(4)[: random.integers(3, 5)]:
        index = random.integers(len(items))
        centre = (np.array(divmod(quarter, 2)) + 0.5) * SIDE / 2 + random.uniform(-8, 8, 2)
        middle = (ITEM_SIDE - 1) / 2
        rotation = cv2.getRotationMatrix2D(
            (middle, middle), random.uniform(-25, 25), random.uniform(2.2, 3.2)
        )
        placement = np.asarray(rotation, np.float64)
        placement[:, 2] += centre - middle
        shade = cv2.warpAffine(items[index], placement, (SIDE, SIDE))
        outline = cv2.morphologyEx(items[index], cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 10
        inside = cv2.warpAffine(outline.astype(np.float32), placement, (SIDE, SIDE)) > 0.5
        image[inside] = (70 + 0.72 * shade[inside, None]) * random.uniform(0.7, 1, 3)
        mask[inside] = labels[index] + 1
    return image.astype(np.uint8), mask


def write_dataset(folder: Path) -> None:
    random = np.random.default_rng(0)
    for split, (prefix, count) in SPLITS.items():
        items = read_idx(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, ITEM_SIDE, ITEM_SIDE)
        labels = read_idx(f"{prefix}-labels-idx1-ubyte.gz", 8)
        pairs = [(f"{split}/{i:04}.png", f"{split}-masks/{i:04}.png") for i in range(count)]
        for pair in pairs:
            for name, pixels in zip(pair, compose(random, items, labels), strict=True):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
        (folder / f"{split}.txt").write_text("".join(f"{image} {mask}\n" for image, mask in pairs))
    (folder / "classes.txt").write_text(CLASSES.replace(",", "\n") + "\n")


if __name__ == "__main__":
    write_dataset(Path(sys.argv[1]))
