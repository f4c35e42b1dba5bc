"""Users' labelled images, in the layouts that they come in."""

from pathlib import Path

from caffe_dcn.datasets.cityscapes import Cityscapes
from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.lists import ListDataset
from caffe_dcn.datasets.voc import Voc, voc_folders
from caffe_dcn.errors import DcnError


def open_dataset(root: Path) -> Dataset:
    """Tells the layout from the folder's contents."""
    if not root.is_dir():
        raise DcnError(f"{root} is not a folder")
    if (root / "leftImg8bit").is_dir():
        return Cityscapes(root)
    if folders := voc_folders(root):
        if len(folders) > 1:
            raise DcnError.listing(f"{root} holds several datasets; name one", map(str, folders))
        return Voc(folders[0])
    if (root / "classes.txt").is_file():
        return ListDataset(root)
    raise DcnError.listing(
        f"{root} is in none of the known layouts",
        [
            "lists: classes.txt, and train.txt with an image and its mask on each line",
            "VOC: JPEGImages/, SegmentationClass/ and ImageSets/Segmentation/",
            "Cityscapes: leftImg8bit/ and gtFine/",
        ],
    )
