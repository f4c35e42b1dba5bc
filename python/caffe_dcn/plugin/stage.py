"""Makes the copy of Caffe, with the plugin added, that CMakeLists.txt builds.

Usage: python3 -m caffe_dcn.plugin.stage PROJECT CAFFE_TREE DESTINATION
"""

import hashlib
import os
import sys
from pathlib import Path

from caffe_dcn.plugin.blocks import without_our_blocks
from caffe_dcn.plugin.overlay import overlay, read_files
from caffe_dcn.runtime.errors import DcnError

_FOLDERS = ("include", "src", "tools", "python")
# Our binding takes the place of these. Each has the start of its SHA-256 in BVLC Caffe.
_REPLACED = {
    "python/caffe/_caffe.cpp": "be13be617028105b",
    "include/caffe/layers/python_layer.hpp": "06bf1da1492fab28",
}
_WAIVER = "CAFFE_DCN_DROP_BINDING"


def stage(project: Path, tree: Path, destination: Path) -> None:
    """Leaves the tree alone, and touches only files that differ, so rebuilds stay incremental."""
    plugin = overlay(project, tree)
    _require_stock_binding(tree)
    wanted: dict[str, bytes] = {}
    present: dict[str, bytes] = {}
    for folder in _FOLDERS:
        wanted |= read_files(tree, folder)
        present |= read_files(destination, folder)
    wanted |= {
        name: it for name, it in (plugin.added | plugin.edited).items() if name.startswith(_FOLDERS)
    }

    for name in present.keys() - wanted.keys():
        (destination / name).unlink()
    for name, content in wanted.items():
        if present.get(name) != content:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (destination / name).write_bytes(content)


def _require_stock_binding(tree: Path) -> None:
    for name, digest in _REPLACED.items():
        if (tree / name).is_file() and not os.environ.get(_WAIVER):
            text = without_our_blocks((tree / name).read_text("latin-1"))
            if not hashlib.sha256(text.encode("latin-1")).hexdigest().startswith(digest):
                raise DcnError(
                    f"{tree / name} has changes that our build's pycaffe would lack. To keep them, "
                    "add the plugin with scripts/install.py and use the tree's own build. To do "
                    f"without them, set {_WAIVER}=1."
                )


if __name__ == "__main__":
    try:
        stage(*map(Path, sys.argv[1:]))
    except DcnError as error:
        sys.exit(str(error))
