"""Writes a mask and an overlay for each of the user's photos."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

from PIL import Image, PngImagePlugin
from tqdm import tqdm

from caffe_dcn.errors import DcnError
from caffe_dcn.images import Pixels, is_image_file, read_image
from caffe_dcn.parallel import map_ahead
from caffe_dcn.pictures import overlay, palette_mask
from caffe_dcn.segmenter import Segmenter

_MASK, _OVERLAY = "_mask.png", "_overlay.jpg"
# Marks our own pictures, which alone may be replaced: NAME_mask.png could be the user's labels.
_SIGNATURE = "predicted by caffe-dcn"


def predict(model: Segmenter, inputs: Iterable[Path], out: Path) -> int:
    """Takes files and folders, and returns how many images there were.

    Unreadable images do not stop the others; one error lists them at the end.
    """
    stems = _output_stems(_image_files(inputs))
    outputs = (out / (stem + ending) for stem in stems.values() for ending in (_MASK, _OVERLAY))
    if foreign := [str(path) for path in outputs if path.exists() and not _is_ours(path)]:
        raise DcnError.listing(
            "choose another --out; these files are not earlier predictions", foreign
        )
    out.mkdir(parents=True, exist_ok=True)
    problems = []

    def segmented() -> Iterator[tuple[str, Pixels, Pixels]]:
        for path, stem in tqdm(stems.items(), "Predicting", unit="image"):
            try:
                rgb = read_image(path)
            except DcnError as error:
                problems.append(str(error))
            else:
                yield stem, rgb, model(rgb)

    def save(result: tuple[str, Pixels, Pixels]) -> None:
        stem, rgb, mask = result
        text = PngImagePlugin.PngInfo()
        text.add_text("comment", _SIGNATURE)
        palette_mask(mask, model.classes).save(out / (stem + _MASK), pnginfo=text, bits=8)
        picture = overlay(rgb, mask, model.classes)
        picture.save(out / (stem + _OVERLAY), quality=92, subsampling=0, comment=_SIGNATURE)

    written = sum(1 for _ in map_ahead(save, segmented()))
    if problems:
        raise DcnError.listing(f"wrote pictures of {written} images, but could not read", problems)
    return written


def _is_ours(path: Path) -> bool:
    if not path.name.endswith((_MASK, _OVERLAY)):
        return False
    try:
        with Image.open(path) as picture:
            return picture.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
    except OSError:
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
