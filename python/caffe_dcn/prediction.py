"""Writes an overlay for each of the user's photos, and its mask or its detections."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin
from tqdm import tqdm

from caffe_dcn.detection.detections import Detection
from caffe_dcn.detection.detector import Detector
from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.images import Pixels, is_image_file, read_image
from caffe_dcn.parallel import map_ahead
from caffe_dcn.pictures import labelled_boxes, overlay, palette_mask
from caffe_dcn.segmentation.segmenter import Segmenter

_MASK, _DETECTIONS, _OVERLAY = "_mask.png", "_detections.json", "_overlay.jpg"
# Marks our own files, which alone may be replaced: NAME_mask.png could be the user's labels.
_SIGNATURE = "predicted by caffe-dcn"


def predict(model: Segmenter | Detector, inputs: Iterable[Path], out: Path, **options: Any) -> int:
    """Takes files and folders, and returns how many images there were. Options go to the model.

    Unreadable images do not stop the others; one error lists them at the end.
    """
    endings = _DETECTIONS if isinstance(model, Detector) else _MASK, _OVERLAY
    stems = _output_stems(_image_files(inputs))
    outputs = (out / (stem + ending) for stem in stems.values() for ending in endings)
    if foreign := [str(path) for path in outputs if path.exists() and not _is_ours(path)]:
        raise DcnError.listing(
            "choose another --out; these files are not earlier predictions", foreign
        )
    out.mkdir(parents=True, exist_ok=True)
    problems = []

    def results() -> Iterator[tuple[Path, Pixels, Pixels | list[Detection]]]:
        for path in tqdm(stems, "Predicting", unit="image"):
            try:
                rgb = read_image(path)
                with explaining(str(path), DcnError):
                    model.run.preprocessing.scaled_size(rgb.shape[0], rgb.shape[1])
            except DcnError as error:
                problems.append(str(error))
            else:
                yield path, rgb, model(rgb, **options)

    def save(result: tuple[Path, Pixels, Pixels | list[Detection]]) -> None:
        path, rgb, found = result
        data_file, picture_file = (out / (stems[path] + ending) for ending in endings)
        if isinstance(found, list):
            _save_detections(found, path, rgb, data_file)
            picture = labelled_boxes(rgb, found, model.classes)
        else:
            text = PngImagePlugin.PngInfo()
            text.add_text("comment", _SIGNATURE)
            palette_mask(found, model.classes).save(data_file, pnginfo=text, bits=8)
            picture = overlay(rgb, found, model.classes)
        picture.save(picture_file, quality=92, subsampling=0, comment=_SIGNATURE)

    written = sum(1 for _ in map_ahead(save, results()))
    if problems:
        raise DcnError.listing(f"wrote pictures of {written} images, but could not read", problems)
    return written


def _save_detections(found: list[Detection], image: Path, rgb: Pixels, path: Path) -> None:
    detections = [
        {"class": it.name, "score": round(it.score, 4), "box": [round(x, 1) for x in it.box]}
        for it in found
    ]
    contents = {"image": str(image), "width": rgb.shape[1], "height": rgb.shape[0]}
    path.write_text(json.dumps(contents | {"detections": detections, "comment": _SIGNATURE}) + "\n")


def _is_ours(path: Path) -> bool:
    try:
        if path.name.endswith(_DETECTIONS):
            return bool(json.loads(path.read_bytes())["comment"] == _SIGNATURE)
        if path.name.endswith((_MASK, _OVERLAY)):
            with Image.open(path) as picture:
                return picture.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return False


def _image_files(inputs: Iterable[Path]) -> list[Path]:
    files = []
    for path in inputs:
        if not path.is_dir():
            files.append(path)
        elif found := [p for p in sorted(path.iterdir()) if is_image_file(p) and not _is_ours(p)]:
            files += found
        else:
            raise DcnError(f"{path} holds no images")
    return list(dict.fromkeys(files))


def _output_stems(files: list[Path]) -> dict[Path, str]:
    """Numbers the later ones of files with the same name, such as a.jpg and a.png."""
    owners: dict[str, Path] = {}
    for path in files:
        names = chain([path.stem], (f"{path.stem}-{number}" for number in count(2)))
        owners[next(name for name in names if name not in owners)] = path
    return {path: stem for stem, path in owners.items()}
