"""Users' files: the limit on what is read, and the one way in which anything is written."""

from __future__ import annotations

import fcntl
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from caffe_dcn.runtime.errors import DcnError, explaining

_DRAFT = ".partial-"


def within_limit(path: Path) -> Path:
    """For files that are read whole. COCO's own annotations take less than half of this."""
    if path.is_file() and path.stat().st_size > 2**30:
        raise DcnError(f"{path} is larger than 1 GiB, which is the limit")
    return path


def is_draft(path: Path) -> bool:
    return path.name.startswith(_DRAFT)


@contextmanager
def writing(path: Path, claim: bool = True) -> Iterator[Path]:
    """Gives a draft to write, which takes the name once it is whole and on the disk.

    The claim keeps other commands off it, and holds a file descriptor.
    """
    target = path.resolve()
    draft = _draft_for(target, target.parent).with_suffix(path.suffix)
    with explaining(f"cannot write {path}", OSError):
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        with _claimed(draft, path) if claim else nullcontext():
            try:
                yield draft
                if target.exists():
                    shutil.copymode(target, draft)
                _flush(draft)
                draft.replace(target)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise


def write_text(path: Path, text: str) -> None:
    with writing(path) as draft:
        draft.write_text(text, "utf-8")


def require_free(path: Path, is_ours: Callable[[Path], bool] = lambda _: False) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise _taken(path)


@contextmanager
def writing_folder(folder: Path, last: str) -> Iterator[Path]:
    """The same for a folder that is new or empty. The entry `last` makes it complete."""
    target = folder.resolve()
    # One that exists may be a mount point or somebody's working directory, so it stays.
    filling = target.exists()
    draft = _draft_for(Path(), target) if filling else _draft_for(target, target.parent)
    if filling and (not target.is_dir() or any(it != draft for it in target.iterdir())):
        raise _taken(folder)
    with explaining(f"cannot write {folder}", OSError):
        draft.mkdir(parents=True, exist_ok=True)
    with _claimed(draft, folder):
        try:
            for stale in draft.iterdir():  # of a command that was killed
                shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
            yield draft
            for file in draft.rglob("*"):
                _flush(file)
            if not filling:
                draft.rename(target)
                return
            for entry in sorted(draft.iterdir(), key=lambda it: it.name == last):
                entry.rename(target / entry.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _draft_for(path: Path, folder: Path) -> Path:
    """Always the same, so that a repeated command clears what a killed one left."""
    return folder / f"{_DRAFT}{zlib.crc32(os.fsencode(path.name)):08x}"


@contextmanager
def _claimed(draft: Path, path: Path) -> Iterator[None]:
    # Over NFS, only what is open for writing can be locked.
    descriptor = os.open(draft, os.O_RDONLY if draft.is_dir() else os.O_WRONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DcnError(f"another command is writing {path}") from None
        except OSError:
            pass  # a file system without locks
        yield
    finally:
        os.close(descriptor)


def _flush(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _taken(path: Path) -> DcnError:
    return DcnError(f"{path} exists already; choose another --out, or delete it first")
