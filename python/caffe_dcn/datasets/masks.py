"""Datasets whose labels are a mask for each image."""

import numpy as np

from caffe_dcn.datasets.dataset import IGNORED, Dataset, Entry, Size
from caffe_dcn.errors import DcnError
from caffe_dcn.images import encode_png, read_mask
from caffe_dcn.pycaffe import Message


class MaskDataset(Dataset):
    def labels(self, ignore_label: int) -> dict[int, int]:
        """The class index of each value that a mask may hold."""
        return {index: index for index in range(len(self.classes))} | {ignore_label: IGNORED}

    def annotate(self, entry: Entry, size: Size, record: Message, ignore_label: int) -> set[int]:
        labels = self.labels(ignore_label)
        mask = read_mask(entry.labels, labels)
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
        return set(classes) - {IGNORED}
