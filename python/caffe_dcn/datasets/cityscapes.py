"""The Cityscapes layout as downloaded, scored on its benchmark's 19 classes."""

from pathlib import Path

from caffe_dcn.datasets.dataset import IGNORED, Entry
from caffe_dcn.datasets.masks import MaskDataset

_CLASS_OF_LABEL_ID = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_LABEL_IDS = range(34)
CLASSES = tuple(_CLASS_OF_LABEL_ID.values())


class Cityscapes(MaskDataset):
    def __init__(self, root: Path) -> None:
        super().__init__(root, list(CLASSES))

    def splits(self) -> list[str]:
        return sorted(path.name for path in (self.root / "leftImg8bit").iterdir() if path.is_dir())

    def _entries(self, split: str) -> list[Entry]:
        entries = []
        for image in sorted((self.root / "leftImg8bit" / split).glob("*/[!.]*_leftImg8bit.png")):
            mask = image.name.replace("_leftImg8bit", "_gtFine_labelIds")
            entries.append(Entry(image, self.root / "gtFine" / split / image.parent.name / mask))
        return entries

    def labels(self, ignore_label: int) -> dict[int, int]:
        scored = {label: index for index, label in enumerate(_CLASS_OF_LABEL_ID)}
        return dict.fromkeys(_LABEL_IDS, IGNORED) | scored | {ignore_label: IGNORED}
