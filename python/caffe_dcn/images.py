"""Reading users' photos and masks. Training and prediction both get their pixels here."""

import io
from collections.abc import Container
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.files import within_limit

Pixels = NDArray[np.uint8]

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"})
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def is_image_file(path: Path) -> bool:
    # Hidden files such as macOS's ._NAME.jpg are not pictures.
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def _open(path: Path) -> Image.Image:
    with explaining(str(path), *_DECODING_ERRORS), Image.open(within_limit(path)) as picture:
        picture.load()
        return picture


def to_rgb(picture: Image.Image) -> Pixels:
    """Upright 8-bit RGB, of shape (H, W, 3)."""
    upright = ImageOps.exif_transpose(picture)
    if upright.mode == "F":
        raise DcnError(
            "floating-point pixels have no fixed range; save the image with 8 or 16 bits"
        )
    if upright.mode.startswith("I"):  # 16-bit grey, which Pillow would clip rather than scale
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGB"))


def read_image(path: Path) -> Pixels:
    picture = _open(path)
    with explaining(str(path), DcnError):
        return to_rgb(picture)


def read_storable_image(path: Path) -> tuple[bytes, tuple[int, int]]:
    """A file that any decoder turns into read_image's pixels, and their (height, width).

    That is the user's own file where it is plain, and otherwise a lossless copy.
    """
    picture = _open(path)
    upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if picture.format in ("JPEG", "MPO", "PNG") and picture.mode in ("L", "RGB") and upright:
        return path.read_bytes(), (picture.height, picture.width)
    pixels = read_image(path)
    return encode_png(pixels), (pixels.shape[0], pixels.shape[1])


def read_mask(path: Path, labels: Container[int]) -> NDArray[np.integer]:
    """The label of each pixel: a palette index or a grey level. `labels` are the valid ones."""
    picture = ImageOps.exif_transpose(source := _open(path))
    if source.format == "JPEG":
        raise DcnError(f"{path}: JPEG compression alters labels; export the masks as PNG")
    values = np.asarray(picture)
    if picture.mode == "P":
        _refuse_renumbered_greys(path, picture, labels)
    elif values.ndim == 3:
        colours = values[..., : 1 if picture.mode == "LA" else 3]
        if (colours != colours[..., :1]).any():
            raise DcnError(f"{path}: holds colours, not labels; save it as a palette or grey PNG")
        values = values[..., 0]
    if values.dtype.kind == "f":
        raise DcnError(f"{path}: holds floating-point values, not labels")
    return values.astype(np.uint8) if values.dtype == bool else values


def _refuse_renumbered_greys(path: Path, picture: Image.Image, labels: Container[int]) -> None:
    """PNG optimisers turn a grey mask into a palette of its levels, in an order of their own."""
    used = [index for index, count in enumerate(picture.histogram()) if count]
    palette = picture.getpalette() or []
    colours = [set(palette[3 * index : 3 * index + 3]) for index in used]
    levels = [min(colour) for colour in colours if len(colour) == 1]
    renumbered = len(levels) == len(used) and levels != used
    black_and_white = set(levels) <= {0, 255}
    if renumbered and not black_and_white and all(level in labels for level in levels):
        raise DcnError(
            f"{path}: its labels may be the palette indices {used} or the grey levels {levels}; "
            "save it as a grey PNG without a palette"
        )


def encode_png(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def decode(file: bytes, mode: str) -> Pixels:
    """The pixels of a stored image ("RGB") or mask ("L")."""
    with explaining("a stored image is damaged", *_DECODING_ERRORS):
        return np.asarray(Image.open(io.BytesIO(file)).convert(mode))
