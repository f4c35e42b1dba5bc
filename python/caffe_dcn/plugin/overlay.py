"""Works out every file that the plugin adds to a Caffe tree or changes in it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from caffe_dcn.plugin.blocks import ChangedFile, without_our_blocks
from caffe_dcn.plugin.patching import hunks
from caffe_dcn.plugin.proto import CAFFE_PROTO, clashes, extend, messages, without_layer
from caffe_dcn.runtime.errors import DcnError, explaining

RECORD = ".caffe-dcn.json"
"""In a tree that has the plugin: the SHA-256 of each added file, and the edited files' names."""

# Caffe's builds compile whatever lies under src/caffe.
_DESTINATIONS = {"include": "include", "layers": "src/caffe/dcn"}
# The layers that forks define as we do, and that nothing else of ours is built on; by our files.
_REPLACEABLE = {
    "ROIPooling": "roi_pooling_layer",
    "PSROIPooling": "psroi_pooling_layer",
    "Interp": "interp_layer",
    "DenseCRF": "dense_crf_layer",
}
# A tree may lack any other file that we patch, such as its Makefile or its Python code.
_ESSENTIAL = re.compile(r"include/|src/caffe/(?!test/|CMakeLists)|tools/caffe\.cpp")
_REGISTRATION = re.compile(
    rb"^\s*REGISTER_(?:LAYER|SOLVER)_(?:CLASS|CREATOR)\(\s*(\w+)", re.MULTILINE
)


@dataclass(frozen=True)
class Overlay:
    """The new contents, by path in the tree."""

    added: dict[str, bytes]
    edited: dict[str, bytes]
    kept_layers: list[str]  # the tree's own, in place of ours


def read_files(root: Path, folder: str) -> dict[str, bytes]:
    """The files under root/folder, by their path from root."""
    paths = (path for path in sorted((root / folder).rglob("*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def read_record(tree: Path) -> tuple[dict[str, str], list[str]]:
    if not (tree / RECORD).exists():
        return {}, []
    with explaining(f"{tree / RECORD} is damaged", ValueError, KeyError, TypeError):
        record = json.loads((tree / RECORD).read_bytes())
        for name in (*record["added"], *record["edited"]):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise ValueError(f"{name} lies outside the tree")
        return dict(record["added"]), list(record["edited"])


def _line_end(text: str) -> str:
    return "\r\n" if text.count("\r\n") == text.count("\n") else "\n"


def rewritten(content: bytes, change: Callable[[str], str]) -> bytes:
    """Keeps the file's line ends, and its bytes in any encoding."""
    text = content.decode("latin-1")
    ending = _line_end(text)
    return change(text.replace(ending, "\n")).replace("\n", ending).encode("latin-1")


def overlay(project: Path, tree: Path) -> Overlay:
    """The tree may hold the plugin already."""
    if not (tree / CAFFE_PROTO).is_file():
        raise DcnError(f"{tree} is not a Caffe source tree: it has no {CAFFE_PROTO}")
    proto = without_our_blocks((tree / CAFFE_PROTO).read_text("latin-1"))
    if "round_mode" not in proto:
        raise DcnError(f"{tree} is too old: it must be BVLC Caffe of August 2018 or later")

    added = {
        destination + path.removeprefix(folder): content
        for folder, destination in _DESTINATIONS.items()
        for path, content in read_files(project, folder).items()
    }
    earlier, _ = read_record(tree)
    own = read_files(tree, "src/caffe") | read_files(tree, "include")
    own = {path: content for path, content in own.items() if path not in earlier}
    extension, theirs = (project / "proto/dcn.proto").read_text("ascii"), _registered(own)
    kept = [
        kind for kind in _REPLACEABLE if kind in theirs and _has_our_fields(kind, extension, proto)
    ]
    for kind in kept:
        extension = without_layer(extension, kind)
        added = {path: it for path, it in added.items() if Path(path).stem != _REPLACEABLE[kind]}

    problems = [f"{theirs[it]} has its own {it}" for it in _registered(added) if it in theirs]
    problems += [f"{path} exists already" for path in added if path in own]
    if problems := [*problems, *clashes(extension, proto)]:
        raise DcnError.listing(f"remove these from {tree} first, as they clash with ours", problems)
    return Overlay(added, _edited_files(tree, extension), kept)


def _registered(files: dict[str, bytes]) -> dict[str, str]:
    """The file of each type of layer or solver."""
    sources = {path: it for path, it in files.items() if path.endswith((".cpp", ".cu"))}
    return {
        kind.decode(): path for path, it in sources.items() for kind in _REGISTRATION.findall(it)
    }


def _has_our_fields(kind: str, extension: str, proto: str) -> bool:
    ours, theirs, message = messages(extension), messages(proto), f"{kind}Parameter"
    holder = re.findall(rf"optional {message} (\w+)", extension)[0]
    return (
        holder in theirs["LayerParameter"]
        and ours[message].keys() <= theirs.get(message, {}).keys()
    )


def _edited_files(tree: Path, extension: str) -> dict[str, bytes]:
    def changed(path: str) -> ChangedFile:
        text = (tree / path).read_bytes().decode("latin-1")
        return ChangedFile(path, without_our_blocks(text.replace(_line_end(text), "\n")))

    files, problems = {CAFFE_PROTO: changed(CAFFE_PROTO)}, []
    extend(files[CAFFE_PROTO], extension)
    for hunk in hunks():
        if hunk.path not in files and (tree / hunk.path).is_file():
            files[hunk.path] = changed(hunk.path)
        if hunk.path in files and not hunk.apply(files[hunk.path]):
            problems.append(str(hunk))
        elif hunk.path not in files and _ESSENTIAL.match(hunk.path):
            raise DcnError(f"{tree} is not a whole Caffe source tree: it has no {hunk.path}")
    if problems:
        raise DcnError.listing(
            f"{tree} differs too much from BVLC Caffe for these changes", problems
        )
    return {
        path: rewritten((tree / path).read_bytes(), lambda _, file=file: file.text())  # type: ignore[misc]
        for path, file in files.items()
    }
