"""The run folder: all that a model needs, with no path that leads outside it."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import within_limit, write_text
from caffe_dcn.runtime.run_files import MANIFEST, SNAPSHOT_PREFIX, lmdb_name

FORMAT_VERSION = 1

OTHER_NETWORK = "other"
"""The model of an imported run that is neither a segmenter nor a detector."""


@dataclass(frozen=True)
class Run:
    folder: Path
    model: str
    classes: list[str]
    ignore_label: int  # in the user's masks
    preprocessing: Preprocessing
    category_ids: list[int | None] | None = None  # of each class, if the data was COCO's layout
    # The same for stored splits that number them otherwise than the training split.
    split_category_ids: dict[str, list[int | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if type(self.model) is not str:
            raise ValueError(f"model must be a name, got {self.model!r}")
        if type(self.classes) is not list or not all(type(it) is str and it for it in self.classes):
            raise ValueError("classes must be a list of names")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes has a name more than once")
        if type(self.ignore_label) is not int or self.ignore_label < 0:
            raise ValueError(f"ignore_label must be a whole number, got {self.ignore_label!r}")
        for ids in (self.category_ids, *self.split_category_ids.values()):
            if ids is not None and [it for it in ids if it is None or type(it) is int] != ids:
                raise ValueError("category_ids must be whole numbers or null")
            if ids is not None and len(ids) != len(self.classes):
                raise ValueError("category_ids must have an entry for each of the classes")

    @classmethod
    def open(cls, folder: Path) -> Run:
        manifest = folder / MANIFEST
        if not manifest.is_file():
            raise DcnError(f"{folder} is not a run folder: it has no {MANIFEST}")
        kinds = ValueError, TypeError, AttributeError, OverflowError, RecursionError, OSError
        with (
            explaining(f"{manifest} is damaged", *kinds),
            explaining(f"{manifest} lacks", KeyError),
        ):
            fields = json.loads(within_limit(manifest).read_bytes())
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise DcnError(f"{folder} has format {version}, which needs a newer caffe-dcn")
            preprocessing = Preprocessing(**fields["preprocessing"])
            return cls(
                folder,
                fields["model"],
                fields["classes"],
                fields["ignore_label"],
                preprocessing,
                fields.get("category_ids"),
                fields.get("split_category_ids", {}),
            )

    def write_manifest(self) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        del fields["folder"]
        text = json.dumps(fields, indent=2, ensure_ascii=False)
        write_text(self.folder / MANIFEST, text + "\n")

    def stored_splits(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(lmdb_name("*")))

    def snapshots(self, suffix: str) -> dict[int, Path]:
        """The files that end in .caffemodel or .solverstate, by iteration."""
        paths = self.folder.glob(f"{SNAPSHOT_PREFIX}_iter_*{suffix}")
        return {int(m[1]): path for path in paths if (m := re.search(r"_iter_(\d+)$", path.stem))}

    def newest_weights(self) -> Path:
        if not (snapshots := self.snapshots(".caffemodel")):
            raise DcnError(f"{self.folder} has no snapshot yet; train it with caffe-dcn train")
        return snapshots[max(snapshots)]
