"""Works out every file that the plugin adds to a Caffe tree or changes in it."""

from pathlib import Path

from caffe_dcn.errors import DcnError
from caffe_dcn.plugin.blocks import without_our_blocks
from caffe_dcn.plugin.edits import CAFFE_PROTO, all_edits

# Caffe's builds compile whatever lies under src/caffe.
_DESTINATIONS = {"include": "include", "layers": "src/caffe/dcn"}


def read_files(root: Path, folder: str) -> dict[str, bytes]:
    """The files under root/folder, by their path from root."""
    paths = (path for path in sorted((root / folder).rglob("*")) if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def overlay(project: Path, tree: Path) -> dict[str, bytes]:
    """The new contents, by path in the tree. The tree may hold the plugin already."""
    if not (tree / CAFFE_PROTO).is_file():
        raise DcnError(f"{tree} is not a Caffe source tree: it has no {CAFFE_PROTO}")
    if b"round_mode" not in (tree / CAFFE_PROTO).read_bytes():
        raise DcnError(f"{tree} is too old: it must be BVLC Caffe of August 2018 or later")

    texts: dict[str, str] = {}
    for edit in all_edits((project / "proto/dcn.proto").read_text("utf-8")):
        if edit.path not in texts:
            if not (tree / edit.path).is_file():
                if not edit.required:
                    continue
                raise DcnError(f"{tree} is not a whole Caffe source tree: it has no {edit.path}")
            texts[edit.path] = without_our_blocks((tree / edit.path).read_text("utf-8"))
        texts[edit.path] = edit.apply(texts[edit.path])

    files = {path: text.encode() for path, text in texts.items()}
    for folder, destination in _DESTINATIONS.items():
        for path, content in read_files(project, folder).items():
            files[destination + path.removeprefix(folder)] = content
    return files
