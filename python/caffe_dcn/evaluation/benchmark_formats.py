"""Detections in the formats of the VOC and COCO benchmarks, and COCO's own scoring of them."""

import io
import json
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from caffe_dcn.evaluation.average_precision import ImageResult
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.files import writing

CategoryIds = Sequence[int | None]

_COCO_FIGURES = ("AP", "AP50", "AP75", "APsmall", "APmedium", "APlarge")


def _coco_box(corners: Sequence[float]) -> list[float]:
    x1, y1, x2, y2 = corners
    return [x1, y1, x2 - x1 + 1, y2 - y1 + 1]


def _file_names(folder: Path, split: str, classes: Sequence[str]) -> list[Path]:
    """COCO's file, then VOC's for each class of objects."""
    names = [f"detections_{split}.json", *(f"comp4_det_{split}_{it}.txt" for it in classes[1:])]
    return [folder / "".join(quote(c, "") if c in "/%" else c for c in name) for name in names]


def require_free(folder: Path, split: str, classes: Sequence[str]) -> None:
    if taken := [str(path) for path in _file_names(folder, split, classes) if path.exists()]:
        raise DcnError.listing("choose another --results; these files exist", taken)


def write_results(
    results: Sequence[ImageResult],
    folder: Path,
    split: str,
    classes: Sequence[str],
    category_ids: CategoryIds | None,
) -> None:
    """Without COCO's ids, images go by their VOC names and categories by their index."""
    lines: list[list[str]] = [[] for _ in classes]
    entries = []
    for result in results:
        image = json.loads(result.id) if category_ids else result.id
        for label, *corners, score in result.found.tolist():
            from_one = " ".join(f"{value + 1:.1f}" for value in corners)
            lines[int(label)].append(f"{image} {score:.6f} {from_one}\n")
            category = category_ids[int(label)] if category_ids else int(label)
            box = [round(value, 2) for value in _coco_box(corners)]
            if category is not None:
                entries.append(
                    {
                        "image_id": image,
                        "category_id": category,
                        "bbox": box,
                        "score": round(score, 6),
                    }
                )
    texts = [json.dumps(entries), *map("".join, lines[1:])]
    paths = _file_names(folder, split, classes)
    with ExitStack() as files:  # none takes its name before all are written
        for path, text in zip(paths, texts, strict=True):
            files.enter_context(writing(path, claim=path == paths[0])).write_text(text, "utf-8")


def coco_scores(results: Sequence[ImageResult], classes: int) -> dict[str, float | None]:
    """In percent. None for a size of which there are no objects."""
    # One class at a time, as pycocotools takes a kilobyte or two for each detection.
    precision = np.stack([_coco_precision(results, label) for label in range(1, classes)], -1)
    every_size = precision[:, :, 0]
    parts = every_size, every_size[0], every_size[5], *np.moveaxis(precision[:, :, 1:], 2, 0)
    return {
        name: 100 * float(part[part >= 0].mean()) if (part >= 0).any() else None
        for name, part in zip(_COCO_FIGURES, parts, strict=True)
    }


def _coco_precision(results: Sequence[ImageResult], label: int) -> NDArray[np.float64]:
    """By IoU threshold from 0.5 in steps of 0.05, recall and size; -1 without objects."""
    from pycocotools.coco import COCO  # slow to import
    from pycocotools.cocoeval import COCOeval

    objects, detections = [], []
    for image, (_, truth, found) in enumerate(results):
        common: dict[str, Any] = {"image_id": image, "category_id": label}
        for _, *corners, _, crowd, area in truth[truth[:, 0] == label].tolist():
            objects.append(
                common | {"bbox": _coco_box(corners), "iscrowd": int(crowd), "area": area}
            )
        for _, *corners, score in found[found[:, 0] == label].tolist():
            box = _coco_box(corners)
            detections.append(common | {"bbox": box, "score": score, "area": box[2] * box[3]})

    def index(annotations: list[dict[str, Any]]) -> Any:
        # Not COCO.loadRes, which fails on an empty list.
        coco: Any = COCO()
        for number, annotation in enumerate(annotations, 1):
            annotation["id"] = number
        coco.dataset = {
            "images": [{"id": image} for image in range(len(results))],
            "categories": [{"id": label}],
            "annotations": annotations,
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        scoring: Any = COCOeval(index(objects), index(detections), "bbox")
        scoring.params.maxDets = [100]
        scoring.evaluate()
        scoring.accumulate()
    return np.asarray(scoring.eval["precision"][:, :, 0, :, 0])
