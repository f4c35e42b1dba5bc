"""The settings that a run folder keeps for the CRF."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np

from caffe_dcn.datasets.store import image_digest
from caffe_dcn.inference.crf import dense_crf
from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import within_limit, write_text
from caffe_dcn.runtime.pycaffe import Message
from caffe_dcn.runtime.run_files import CRF


@dataclass(frozen=True)
class TunedCrf:
    settings: dict[str, float] = field(default_factory=dict)  # keywords of dense_crf
    images: list[str] = field(default_factory=list)  # that they were tuned on
    digests: list[str] = field(default_factory=list)  # of those images
    weights: str | None = None  # the digest of those that they were tuned for

    def was_tuned_on(self, record: Message) -> bool:
        return image_digest(record) in self.digests if self.digests else record.name in self.images

    @classmethod
    def read(cls, run: Run) -> TunedCrf:
        """The defaults, if the run has not been tuned."""
        path = run.folder / CRF
        if not path.exists():
            return cls()
        with explaining(
            f"{path} is damaged",
            ValueError,
            TypeError,
            AttributeError,
            OverflowError,
            RecursionError,
            OSError,
        ):
            tuned = cls(**json.loads(within_limit(path).read_bytes()))
            if unknown := tuned.settings.keys() - (dense_crf.__kwdefaults__ or {}).keys():
                raise DcnError(f"{path} has unknown settings: {', '.join(sorted(unknown))}")
            if not all(type(it) is list for it in (tuned.images, tuned.digests)):
                raise ValueError("images and digests must be lists")
            # The kernel has the rules for the values.
            dense_crf(np.zeros((1, 1, 3), np.uint8), np.zeros((2, 1, 1)), **tuned.settings)  # type: ignore[arg-type]
            return tuned

    def write(self, run: Run) -> None:
        write_text(run.folder / CRF, json.dumps(asdict(self), indent=2) + "\n")
