"""DeepLab's search for the CRF's settings: a coarse grid, then a finer one around the best."""

from dataclasses import dataclass
from itertools import product

from caffe_dcn.datasets.store import image_digest
from caffe_dcn.evaluation.confusion import Confusion
from caffe_dcn.evaluation.masks import figures
from caffe_dcn.inference.segmenter import Segmenter, best_class
from caffe_dcn.inference.tuned_crf import TunedCrf
from caffe_dcn.runs.split import Split
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import decode
from caffe_dcn.runtime.run_files import CRF

_GRID = {"bi_w": range(3, 7), "bi_xy_std": range(30, 101, 10), "bi_rgb_std": range(3, 7)}
_MOST_IMAGES = 100


@dataclass(frozen=True)
class Outcome:
    tuned: TunedCrf
    before: float  # mIoU on the images searched
    after: float


def tune_crf(model: Segmenter, split: Split, images: int | None = None) -> Outcome:
    """Searches on evenly spaced images, by default a fifth of the split, and saves the result."""
    saved = model.run.folder / CRF
    if saved.exists() and TunedCrf.read(model.run).weights in (None, model.weights_digest):
        raise DcnError(f"{saved} exists already; delete it to search again")
    count = min(images or min(_MOST_IMAGES, max(1, len(split) // 5)), len(split))
    positions = {(2 * i + 1) * len(split) // (2 * count) for i in range(count)}

    def search(axes: list[list[float]], doing: str) -> Outcome:
        trials = [dict(zip(_GRID, values, strict=True)) for values in product(*axes)]
        plain, *confusions = (Confusion(len(model.classes)) for _ in range(len(trials) + 1))
        names, digests = [], []
        for record, rgb in split.images(doing, lambda position, _: position in positions):
            names.append(record.name)
            digests.append(image_digest(record))
            truth, scores = decode(record.mask, "L"), model.scores(rgb)
            plain.add(truth, best_class(scores, rgb))
            for settings, confusion in zip(trials, confusions, strict=True):
                confusion.add(truth, best_class(model.refined(rgb, scores, settings), rgb))
        before, *after = (figures(it, model.run, split.name)["mIoU"] for it in (plain, *confusions))
        best = trials[after.index(max(after))]
        return Outcome(TunedCrf(best, names, digests, model.weights_digest), before, max(after))

    coarse = search([list(values) for values in _GRID.values()], "Coarse search on").tuned.settings
    around = [
        [coarse[name] + n * grid.step / 2 for n in (0, -1, 1)] for name, grid in _GRID.items()
    ]
    outcome = search(around, "Fine search on")
    outcome.tuned.write(model.run)
    return outcome
