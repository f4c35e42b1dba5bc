"""Scores a detector on a labelled split."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from caffe_dcn.datasets import open_boxes
from caffe_dcn.datasets.store import image_digest
from caffe_dcn.evaluation.average_precision import Curve, ImageResult, curves
from caffe_dcn.evaluation.benchmark_formats import coco_scores, require_free, write_results
from caffe_dcn.inference.detections import LEAST_SCORE, Detection
from caffe_dcn.inference.detector import Detector
from caffe_dcn.runs.split import Split, image_counts
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import Message

_THRESHOLDS = (0.5, 0.7)


def evaluate(
    model: Detector,
    split: str = "val",
    data: Path | None = None,
    results: Path | None = None,
    scales: Sequence[int] = (),
    box_average: bool = False,
) -> dict[str, Any]:
    """The report that `--json` prints, in percent."""
    dataset = open_boxes(data, model.classes) if data else None
    run, images = model.run, Split(model.run, split, dataset)
    stored_ids = run.split_category_ids.get(split, run.category_ids)
    category_ids = dataset.category_ids(split) if dataset else stored_ids
    if results:
        require_free(results, split, model.classes)
        if category_ids and all(it is None for it in category_ids):
            raise DcnError(
                f"'{split}' has no one COCO id for any class; give --results one split, from --data"
            )
    limit = 100 if category_ids else 300  # each benchmark's custom
    found, scored, ids = [], [], set()
    for record, image in images.images("Scoring"):
        if results and record.id in ids:
            raise DcnError(
                f"several images of '{split}' have the id {record.id}; give --results one split"
            )
        ids.add(record.id)
        scored.append(image_digest(record))
        found.append(_result(record, model(image, LEAST_SCORE, scales, box_average, limit)))
    if results:
        write_results(found, results, split, model.classes, category_ids)
    elif not any((result.truth[:, 5] == 0).any() for result in found):
        raise DcnError(f"split '{split}' has no objects to score; --results writes the detections")

    by_threshold = {it: curves(found, len(model.classes), it) for it in _THRESHOLDS}
    report = _figures(by_threshold, model.classes, Curve.area)
    report["voc07"] = _figures(by_threshold, model.classes, Curve.eleven_points)
    if category_ids:
        report["coco"] = coco_scores(found, len(model.classes))
    return report | image_counts(run, scored)


def _result(record: Message, detections: list[Detection]) -> ImageResult:
    truth = [
        (it.label, it.x1, it.y1, it.x2, it.y2, it.difficult or it.crowd, it.crowd, it.area)
        for it in record.object
    ]
    found = [(it.label, *it.box, it.score) for it in detections]
    return ImageResult(
        record.id, np.array(truth, float).reshape(-1, 8), np.array(found, float).reshape(-1, 6)
    )


def _figures(
    by_threshold: dict[float, list[Curve | None]],
    classes: Sequence[str],
    measure: Callable[[Curve], float],
) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for threshold, own in by_threshold.items():
        scores = [100 * measure(curve) if curve else None for curve in own]
        known = [score for score in scores if score is not None]
        figures[f"mAP@{threshold}"] = fmean(known) if known else None
        key = "classes" if threshold == _THRESHOLDS[0] else f"classes@{threshold}"
        figures[key] = dict(zip(classes[1:], scores, strict=True))
    return figures


def table(report: dict[str, Any]) -> list[tuple[list[float | str | None], str]]:
    """The report's rows for people: figures, then what they are of."""
    forms = report, report["voc07"]
    rows: list[tuple[list[float | str | None], str]] = [
        (["VOC10+", "", "VOC07", ""], ""),
        ([f"AP@{threshold}" for _ in forms for threshold in _THRESHOLDS], ""),
    ]
    for name in report["classes"]:
        rows.append(
            ([form[key][name] for form in forms for key in ("classes", "classes@0.7")], name)
        )
    rows.append(([form[f"mAP@{it}"] for form in forms for it in _THRESHOLDS], "mAP"))
    return rows + [([value], f"COCO {name}") for name, value in report.get("coco", {}).items()]
