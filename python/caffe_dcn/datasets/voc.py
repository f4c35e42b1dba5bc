"""The PASCAL VOC layout, with VOC's classes or those of a classes.txt."""

from pathlib import Path

from caffe_dcn.datasets.dataset import Dataset, Entry, read_classes, read_lines
from caffe_dcn.images import is_image_file

CLASSES = """background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog
horse motorbike person pottedplant sheep sofa train tvmonitor"""
_LISTS = "ImageSets/Segmentation"


def voc_folders(root: Path) -> list[Path]:
    """`root` may be the dataset, VOCdevkit or the folder above that."""
    if (root / _LISTS).is_dir():
        return [root]
    folders = [*root.glob("VOC*"), *root.glob("VOCdevkit/VOC*")]
    return sorted(folder for folder in folders if (folder / _LISTS).is_dir())


class Voc(Dataset):
    def __init__(self, root: Path) -> None:
        own = root / "classes.txt"
        super().__init__(root, read_classes(own) if own.is_file() else CLASSES.split())

    def splits(self) -> list[str]:
        return sorted(path.stem for path in (self.root / _LISTS).glob("*.txt"))

    def _entries(self, split: str) -> list[Entry]:
        names = list(read_lines(self.root / _LISTS / f"{split}.txt").values())
        images = self._files("JPEGImages", names, ".jpg")
        return list(map(Entry, images, self._files("SegmentationClass", names, ".png")))

    def _files(self, folder: str, names: list[str], suffix: str) -> list[Path]:
        """Each name's file: with the usual suffix if that exists, or else with any other."""
        others = {p.stem: p for p in sorted((self.root / folder).glob("*")) if is_image_file(p)}
        usual = (self.root / folder / f"{name}{suffix}" for name in names)
        return [path if path.exists() else others.get(path.stem, path) for path in usual]
