"""Users' labelled images, in the layouts that they come in."""

from pathlib import Path

from caffe_dcn.datasets.boxes import BoxDataset
from caffe_dcn.datasets.cityscapes import Cityscapes
from caffe_dcn.datasets.coco import Coco, coco_splits
from caffe_dcn.datasets.dataset import Dataset, numbered_classes
from caffe_dcn.datasets.lists import ListDataset
from caffe_dcn.datasets.voc import BOX_LISTS, MASK_LISTS, Voc, VocDetection, voc_folders
from caffe_dcn.runtime.errors import DcnError


def open_masks(root: Path, classes: list[str] | None = None) -> Dataset:
    """With a model's `classes`, the dataset must have the same, or name none."""
    dataset = _mask_layout(root)
    if classes and dataset.classes not in (classes, numbered_classes(len(classes))):
        raise DcnError(f"{root} has the classes {dataset.classes}, but the model has {classes}")
    dataset.classes = classes or dataset.classes
    return dataset


def _mask_layout(root: Path) -> Dataset:
    """Tells the layout from the folder's contents."""
    if not root.is_dir():
        raise DcnError(f"{root} is not a folder")
    if (root / "leftImg8bit").is_dir():
        return Cityscapes(root)
    if folders := voc_folders(root, MASK_LISTS):
        if len(folders) > 1:
            raise DcnError.listing(f"{root} holds several datasets; name one", map(str, folders))
        return Voc(folders[0])
    if (root / "classes.txt").is_file():
        return ListDataset(root)
    raise DcnError.listing(
        f"{root} is in none of the known layouts for segmentation",
        [
            "lists: classes.txt, and train.txt with an image and its mask on each line",
            "VOC: JPEGImages/, SegmentationClass/ and ImageSets/Segmentation/",
            "Cityscapes: leftImg8bit/ and gtFine/",
        ],
    )


def open_boxes(root: Path, classes: list[str] | None = None) -> BoxDataset:
    """With a model's `classes`, the dataset's names are looked up in those."""
    if not root.is_dir():
        raise DcnError(f"{root} is not a folder")
    if folders := voc_folders(root, BOX_LISTS):
        return VocDetection(root, folders, classes)
    if coco_splits(root):
        return Coco(root, classes)
    raise DcnError.listing(
        f"{root} is in none of the known layouts for detection",
        [
            "VOC: JPEGImages/, Annotations/ and ImageSets/Main/",
            "COCO: annotations/instances_SPLIT.json and SPLIT/, or SPLIT/_annotations.coco.json",
        ],
    )
