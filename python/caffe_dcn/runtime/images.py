"""Reading users' photos. Training and prediction both get their pixels here."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import is_draft, within_limit

Pixels = NDArray[np.uint8]
Levels = tuple[float, float]
"""The values that are black and white in a photo of more than 8 bits."""

# Pillow cannot read these, but they are photos, and must not be passed over in silence.
_UNREADABLE_SUFFIXES = ".arw .cr2 .cr3 .dcm .dng .exr .heic .heif .jxl .nef .orf .raf .rw2"
_MAX_SIDE = 10**6  # libpng's
_SIXTEEN_BITS = 0, 2**16 - 1
_UPRIGHT = {  # by EXIF orientation: whether to swap the axes, then the step along each
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

# It warns from half of the size that it refuses, and that refusal is our limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@cache
def _photo_suffixes() -> set[str]:
    formats = Image.registered_extensions()
    known = (it for it in formats if Image.MIME.get(formats[it], "").startswith("image/"))
    return {*known, *_UNREADABLE_SUFFIXES.split()}


def has_photo_name(path: Path) -> bool:
    # macOS's ._NAME.jpg holds no picture.
    hidden = path.name.startswith("._") or is_draft(path)
    return path.suffix.lower() in _photo_suffixes() and not hidden


def is_photo(path: Path) -> bool:
    """By its name, or else by its contents."""
    if has_photo_name(path):
        return not path.is_dir()
    if path.is_file() and not path.name.startswith("."):
        with suppress(DcnError), opened(path) as picture:
            return Image.MIME.get(picture.format or "", "").startswith("image/")
    return False


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Names the file in any error. Each of Pillow's decoders has its own kinds."""
    within_limit(path)
    with explaining(str(path), Exception), Image.open(path) as picture:
        yield picture


def has_deep_channels(picture: Image.Image) -> bool:
    """Whether Pillow would keep only the high byte of each. It forgets that once it has loaded."""
    tiles = getattr(picture, "tile", ())
    return (
        len(picture.getbands()) > 1
        and any(";16" in str(it.args) for it in tiles[:1])
        and (picture.format in ("PNG", "TIFF"))
    )


def is_deep(picture: Image.Image) -> bool:
    return picture.mode[0] in "IF" or has_deep_channels(picture)


def upright_values(picture: Image.Image, mode: str | None = None) -> NDArray[Any]:
    """Of shape (H, W) or (H, W, channels), with all of their bits. `mode` is for those with 8."""
    _require_one_frame(picture)
    if isinstance(picture, ImageFile.ImageFile) and has_deep_channels(picture):
        assert picture.fp
        picture.fp.seek(0)
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        values = _opencv_decode(picture.fp.read(), flags)
        picture.load()  # which turns a TIFF upright and drops its tag, as OpenCV has just done
        if values is None:
            raise DcnError("its 16-bit channels cannot be decoded")
    else:
        picture.load()
        if picture.mode == "P" and mode:  # by way of alpha, or a transparent entry is warned of
            values = np.asarray(picture.convert("RGBA").convert(mode))
        else:
            values = np.asarray(picture.convert(mode) if mode and not is_deep(picture) else picture)
    if not 0 < min(values.shape[:2]) <= max(values.shape[:2]) <= _MAX_SIDE:
        raise DcnError(f"each side must have 1 to {_MAX_SIDE} pixels, got {picture.size}")
    swap, down, across = _UPRIGHT.get(_orientation(picture), (False, 1, 1))
    return np.ascontiguousarray((values.swapaxes(0, 1) if swap else values)[::down, ::across])


def _require_one_frame(picture: Image.Image) -> None:
    """A phone's MPO adds a preview or a depth map, and a TIFF's smaller pages are thumbnails."""
    frames = getattr(picture, "n_frames", 1)
    if frames > 1 and picture.format in ("GIF", "PNG", "TIFF", "WEBP") and picture.tell() == 0:
        size = picture.size
        picture.seek(1)
        alike = picture.size == size
        picture.seek(0)
        if alike:
            raise DcnError(f"it has {frames} frames; save each as a file of its own")


def _orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # viewers pass over damaged EXIF too
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def to_rgb(picture: Image.Image, levels: Levels | None = None) -> Pixels:
    """Upright 8-bit RGB, of shape (H, W, 3)."""
    values = upright_values(picture, "RGB")
    if values.dtype == np.uint8:
        return values
    black, white = levels or _evident_levels(values)
    shares = np.nan_to_num((values.astype(np.float32) - black) / np.float32(white - black))
    if not -1 <= np.median(shares[::4, ::4]) <= 2:
        raise DcnError(
            f"most of its values lie far outside {black:g} to {white:g}, the run's levels for "
            "black and white; save it as the training photos were"
        )
    pixels = np.minimum(shares.clip(0, 1) * 256, 255).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _evident_levels(values: NDArray[Any]) -> Levels:
    """A photo that spans a good part of 16 bits has that many. Any other could have any number."""
    low, high = values.min(), values.max()
    if values.dtype.kind == "f" or low < 0 or high > _SIXTEEN_BITS[1] or high - low < 2**14:
        raise DcnError(
            f"its values go from {low:g} to {high:g}, and the run was not made from photos of more "
            'than 8 bits. Save it with 8, or set "levels": [BLACK, WHITE] in run.json\'s '
            "preprocessing"
        )
    return _SIXTEEN_BITS


def read_image(path: Path, levels: Levels | None = None) -> Pixels:
    with opened(path) as picture:
        return to_rgb(picture, levels)


def read_storable_image(path: Path, levels: Levels | None) -> tuple[bytes, tuple[int, int]]:
    """A file that the data layer turns into read_image's pixels, and their (height, width).

    That is the user's own file where it is plain, and otherwise a lossless copy.
    """
    with opened(path) as picture:
        plain = picture.format in ("JPEG", "MPO", "PNG") and picture.mode in ("L", "RGB")
        plain = plain and not is_deep(picture)
        pixels = to_rgb(picture, levels)
        size, file = (pixels.shape[0], pixels.shape[1]), path.read_bytes()
        # The data layer's decoder is stricter. For a JPEG, a cheap small copy shows that.
        flags = cv2.IMREAD_COLOR if picture.format == "PNG" else cv2.IMREAD_REDUCED_GRAYSCALE_8
        if plain and _orientation(picture) == 1 and _opencv_decode(file, flags) is not None:
            return file, size
    return encode_png(pixels), size


def _opencv_decode(file: bytes, flags: int) -> NDArray[Any] | None:
    with suppress(cv2.error):
        return cv2.imdecode(np.frombuffer(file, np.uint8), flags)
    return None


def encode_png(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def decode(file: bytes, mode: str) -> Pixels:
    """The pixels of a stored image ("RGB") or mask ("L")."""
    with explaining("a stored image is damaged", Exception):
        return np.asarray(Image.open(io.BytesIO(file)).convert(mode))
