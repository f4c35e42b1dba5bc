"""Datasets whose labels are a mask for each image."""

from pathlib import Path

import numpy as np

from caffe_dcn.datasets.dataset import IGNORED, Dataset, Entry, Labelled, Size
from caffe_dcn.datasets.mask_files import Palettes, read_mask
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import encode_png
from caffe_dcn.runtime.pycaffe import Message


class MaskDataset(Dataset):
    def __init__(self, root: Path, classes: list[str]) -> None:
        super().__init__(root, classes)
        self._palettes = Palettes()

    def labels(self, ignore_label: int) -> dict[int, int]:
        """The class index of each value that a mask may hold."""
        return {index: index for index in range(len(self.classes))} | {ignore_label: IGNORED}

    def annotate(self, entry: Entry, size: Size, record: Message, ignore_label: int) -> Labelled:
        labels = self.labels(ignore_label)
        mask, palette = read_mask(entry.labels, labels)
        if mask.shape != size:
            turned = " (after any EXIF rotation)" if mask.shape == size[::-1] else ""
            raise DcnError(
                f"{entry.labels}: is {mask.shape[1]}x{mask.shape[0]}, "
                f"but its image is {size[1]}x{size[0]}{turned}"
            )
        values = np.unique_counts(mask).values
        if unknown := [value for value in values.tolist() if value not in labels]:
            raise DcnError(
                f"{entry.labels}: label {', '.join(map(str, unknown[:5]))} is none of the "
                f"{len(self.classes)} classes, nor --ignore-label {ignore_label}"
            )
        classes = [labels[value] for value in values.tolist()]
        record.mask = encode_png(np.array(classes, np.uint8)[np.searchsorted(values, mask)])
        return Labelled(
            set(classes) - {IGNORED}, lambda: self._palettes.add(entry.labels, palette, labels)
        )
