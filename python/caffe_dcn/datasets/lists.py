"""classes.txt beside SPLIT.txt files, which name an image and its mask on each line."""

import re
from pathlib import Path

from caffe_dcn.datasets.dataset import Entry, read_classes, read_lines
from caffe_dcn.datasets.masks import MaskDataset
from caffe_dcn.runtime.errors import DcnError


class ListDataset(MaskDataset):
    def __init__(self, root: Path) -> None:
        super().__init__(root, read_classes(root / "classes.txt"))

    def splits(self) -> list[str]:
        return sorted({path.stem for path in self.root.glob("*.txt")} - {"classes"})

    def entries(self, split: str, training: bool = False) -> list[Entry]:
        """People repeat a line to train on it more often, or give a photo several masks."""
        listed = [entry for part in self.parts(split) for entry in self._listed(part)]
        return listed if training else list(dict.fromkeys(listed))

    def _entries(self, split: str) -> list[Entry]:
        listing = self.root / f"{split}.txt"
        entries, problems = [], []
        for number, line in read_lines(listing).items():
            readings = self._readings(line)
            if len(readings) == 1:
                entries += readings
            else:
                problems.append(f"line {number}: {line}")
        if problems:
            heading = f"these lines of {listing} do not name one image and its mask"
            raise DcnError.listing(heading, problems)
        return entries

    def _readings(self, line: str) -> list[Entry]:
        """Names may hold spaces, so a line with several gaps is cut where both halves exist."""
        cuts = [
            Entry(self._path(line[: gap.start()]), self._path(line[gap.end() :]))
            for gap in re.finditer(r"\s+", line)
        ]
        if len(cuts) == 1:
            return cuts
        return [cut for cut in cuts if cut.image.is_file() and cut.labels.is_file()]

    def _path(self, text: str) -> Path:
        if (literal := self.root / text).exists():
            return literal
        cleaned = text.strip('"').replace("\\", "/")
        # DeepLab's lists start their relative paths with a slash.
        inside = self.root / cleaned.lstrip("/")
        return inside if inside.exists() else self.root / cleaned
