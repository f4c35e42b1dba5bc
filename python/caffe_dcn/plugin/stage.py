"""Makes the copy of Caffe, with the plugin added, that CMakeLists.txt builds.

Usage: python3 -m caffe_dcn.plugin.stage PROJECT CAFFE_TREE DESTINATION
"""

import sys
from pathlib import Path

from caffe_dcn.plugin.overlay import overlay, read_files
from caffe_dcn.runtime.errors import DcnError

_FOLDERS = ("include", "src", "tools", "python/caffe")


def stage(project: Path, tree: Path, destination: Path) -> None:
    """Leaves the tree alone, and touches only files that differ, so rebuilds stay incremental."""
    plugin = overlay(project, tree)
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


if __name__ == "__main__":
    try:
        stage(*map(Path, sys.argv[1:]))
    except DcnError as error:
        sys.exit(str(error))
