"""Writes an overlay for each of the user's photos, and its mask or its detections."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from caffe_dcn.inference.detections import Detection
from caffe_dcn.inference.detector import Detector
from caffe_dcn.inference.pictures import labelled_boxes, overlay, palette_mask
from caffe_dcn.inference.segmenter import Segmenter
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.files import writing
from caffe_dcn.runtime.images import Pixels, is_photo
from caffe_dcn.runtime.parallel import map_ahead
from caffe_dcn.runtime.progress import image_progress

_MASK, _DETECTIONS, _OVERLAY = "_mask.png", "_detections.json", "_overlay.jpg"
# Marks our own files, which alone may be replaced: NAME_mask.png could be the user's labels.
_SIGNATURE = "predicted by caffe-dcn"

_Result = tuple[Path, Pixels, Pixels | list[Detection]]


@dataclass
class Outcome:
    written: int = 0
    problems: list[str] = field(default_factory=list)
    subfolders: list[Path] = field(default_factory=list)  # which were not entered

    @contextmanager
    def noting(self, path: Path) -> Iterator[None]:
        """Whatever goes wrong with one photo must not stop the others."""
        try:
            yield
        except Exception as error:
            self.problems.append(f"{path}: {str(error).removeprefix(f'{path}: ') or repr(error)}")


def predict(
    model: Segmenter | Detector, inputs: Iterable[Path], out: Path, **options: Any
) -> Outcome:
    """Takes files and folders. Options go to the model."""
    if options.get("crf") and isinstance(model, Segmenter):
        model.tuned_crf()  # or its fault would be listed for each photo
    outcome = Outcome()
    endings = _DETECTIONS if isinstance(model, Detector) else _MASK, _OVERLAY
    stems = _output_stems(_photos(inputs, out, outcome))
    out.mkdir(parents=True, exist_ok=True)

    def results() -> Iterator[_Result]:
        for path in image_progress(stems, "Predicting"):
            result = None
            with outcome.noting(path):
                for output in (out / (stems[path] + ending) for ending in endings):
                    if output.exists() and not _is_ours(output):
                        raise DcnError(f"{output} is no earlier prediction; choose another --out")
                rgb = model.pixels(path)
                result = path, rgb, model(rgb, **options)
            if result:
                yield result

    def save(result: _Result) -> bool:
        with outcome.noting(result[0]):
            _save(result, model.classes, *(out / (stems[result[0]] + it) for it in endings))
            return True
        return False

    outcome.written = sum(map_ahead(save, results()))
    return outcome


def _save(result: _Result, classes: list[str], data_file: Path, picture_file: Path) -> None:
    path, rgb, found = result
    with writing(data_file) as draft:
        if isinstance(found, list):
            draft.write_text(_detections_text(found, path, rgb))
        else:
            text = PngImagePlugin.PngInfo()
            text.add_text("comment", _SIGNATURE)
            palette_mask(found, classes).save(draft, pnginfo=text, bits=8)
    with writing(picture_file) as draft:
        if isinstance(found, list):
            picture = labelled_boxes(rgb, found, classes)
        else:
            picture = overlay(rgb, found, classes)
        picture.save(draft, quality=92, subsampling=0, comment=_SIGNATURE)


def _detections_text(found: list[Detection], image: Path, rgb: Pixels) -> str:
    detections = [
        {"class": it.name, "score": round(it.score, 4), "box": [round(x, 1) for x in it.box]}
        for it in found
    ]
    contents = {"image": str(image), "width": rgb.shape[1], "height": rgb.shape[0]}
    return json.dumps(contents | {"detections": detections, "comment": _SIGNATURE}) + "\n"


def _is_ours(path: Path) -> bool:
    try:
        if path.name.endswith(_DETECTIONS):
            return bool(json.loads(path.read_bytes())["comment"] == _SIGNATURE)
        if path.name.endswith((_MASK, _OVERLAY)):
            with Image.open(path) as picture:
                return picture.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
    except OSError, ValueError, KeyError, TypeError:
        pass
    return False


def _photos(inputs: Iterable[Path], out: Path, outcome: Outcome) -> list[Path]:
    files = []
    for path in inputs:
        with outcome.noting(path):
            if not path.is_dir():
                files.append(path)
                continue
            entries = sorted(path.iterdir())
            subfolders = (it for it in entries if it.is_dir() and not it.name.startswith("."))
            outcome.subfolders += (it for it in subfolders if it.resolve() != out.resolve())
            if not (found := [it for it in entries if is_photo(it) and not _is_ours(it)]):
                raise DcnError("holds no images")
            files += found
    return list(dict.fromkeys(files))


def _output_stems(files: list[Path]) -> dict[Path, str]:
    """Numbers the later ones of files with the same name, such as a.jpg and a.png."""
    stems: dict[Path, str] = {}
    taken: set[str] = set()  # without letter case, which some file systems ignore
    uses: Counter[str] = Counter()
    for path in files:
        stem, key = path.stem, path.stem.casefold()
        while stem.casefold() in taken:
            uses[key] += 1
            stem = f"{path.stem}-{uses[key] + 1}"
        taken.add(stem.casefold())
        stems[path] = stem
    return stems
