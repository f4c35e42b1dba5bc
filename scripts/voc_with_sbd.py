"""Makes the papers' segmentation set from VOC 2012 and SBD's extra masks. Both are only read.

Usage: python voc_with_sbd.py VOCdevkit/VOC2012 benchmark_RELEASE/dataset OUT

Training takes every image of either that is not in VOC's val, with VOC's mask if it has one.
"""

import sys
from pathlib import Path

from PIL import Image
from scipy.io import loadmat

from caffe_dcn.datasets.voc import CLASSES, MASK_LISTS


def write_dataset(voc: Path, sbd: Path, out: Path) -> None:
    train, val = ((voc / MASK_LISTS / f"{it}.txt").read_text().split() for it in ("train", "val"))
    masks = {name: voc / f"SegmentationClass/{name}.png" for name in train + val}
    if not (extra := sorted(sbd.glob("cls/*.mat"))):
        sys.exit(f"{sbd} has no cls/*.mat")
    (out / "masks").mkdir(parents=True)
    for path in extra:
        if path.stem not in masks:
            train.append(path.stem)
            masks[path.stem] = out / f"masks/{path.stem}.png"
            labels = loadmat(path, simplify_cells=True)["GTcls"]["Segmentation"]
            Image.fromarray(labels).save(masks[path.stem])
    for split, names in {"train": train, "val": val}.items():
        lines = (f"{voc}/JPEGImages/{name}.jpg {masks[name]}\n" for name in names)
        (out / f"{split}.txt").write_text("".join(lines), "utf-8")
    (out / "classes.txt").write_text("\n".join(CLASSES.split()) + "\n")
    print(f"{out} has {len(train)} images to train on and {len(val)} in val")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    write_dataset(*(Path(argument).resolve() for argument in sys.argv[1:]))
