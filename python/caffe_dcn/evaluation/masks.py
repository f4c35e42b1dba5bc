"""Scores a segmenter on a labelled split."""

from pathlib import Path
from statistics import fmean
from typing import Any

from caffe_dcn.datasets import open_masks
from caffe_dcn.datasets.store import image_digest
from caffe_dcn.evaluation.confusion import Confusion
from caffe_dcn.inference.segmenter import Segmenter, best_class
from caffe_dcn.inference.tuned_crf import TunedCrf
from caffe_dcn.runs.run import Run
from caffe_dcn.runs.split import Split, image_counts
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.images import decode


def open_split(run: Run, name: str, data: Path | None) -> Split:
    return Split(run, name, open_masks(data, run.classes) if data else None)


def evaluate(
    model: Segmenter, split: str = "val", data: Path | None = None, crf: bool = False
) -> dict[str, Any]:
    """The report that `--json` prints, in percent. The CRF is not scored where it was tuned."""
    tuned = model.tuned_crf() if crf else TunedCrf()
    plain, refined = Confusion(len(model.classes)), Confusion(len(model.classes))
    images, scored = open_split(model.run, split, data), []
    for record, rgb in images.images("Scoring", lambda _, record: not tuned.was_tuned_on(record)):
        truth, scores = decode(record.mask, "L"), model.scores(rgb)
        plain.add(truth, best_class(scores, rgb))
        if crf:
            refined.add(truth, best_class(model.refined(rgb, scores), rgb))
        scored.append(image_digest(record))
    if not scored:
        raise DcnError(f"the CRF was tuned on all of split '{split}'; score another")
    report = figures(plain, model.run, split)
    if crf:
        report = figures(refined, model.run, split) | {"without_crf": report}
    return report | image_counts(model.run, scored)


def figures(confusion: Confusion, run: Run, split: str) -> dict[str, Any]:
    """The mean leaves out classes without a score."""
    if not confusion.counts.any():
        raise DcnError(f"split '{split}' has no labelled pixels")
    classes = dict(zip(run.classes, confusion.iou(), strict=True))
    # A class list may name the ignored label, as "unlabelled" for instance.
    if run.ignore_label < len(run.classes):
        classes[run.classes[run.ignore_label]] = None
    return {"mIoU": fmean(iou for iou in classes.values() if iou is not None), "classes": classes}


def table(report: dict[str, Any]) -> list[tuple[list[float | str | None], str]]:
    """The report's rows for people: figures, then what they are of."""
    forms = [report["without_crf"], report] if "without_crf" in report else [report]
    rows = [([form["classes"][name] for form in forms], name) for name in report["classes"]]
    rows.append(([form["mIoU"] for form in forms], "mIoU"))
    return [(["plain", "CRF"], ""), *rows] if len(forms) > 1 else rows
