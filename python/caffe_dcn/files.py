"""Users' files: the limit on what is read, and writing without harm to what is there."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from caffe_dcn.errors import DcnError


def within_limit(path: Path) -> Path:
    """For files that are read whole. COCO's own annotations take less than half of this."""
    if path.is_file() and path.stat().st_size > 2**30:
        raise DcnError(f"{path} is larger than 1 GiB, which is the limit")
    return path


@contextmanager
def replacing(path: Path, is_ours: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Gives a draft to write, which takes the name once it is whole."""
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise _taken(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """The same for a folder, which may take the place of an empty one only."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise _taken(folder)
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.{os.getpid()}.partial")
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _taken(path: Path) -> DcnError:
    return DcnError(f"{path} exists already; choose another --out, or delete it first")
