"""Adds the plugin to a user's own Caffe tree, or takes it out again."""

from __future__ import annotations

import hashlib
import json
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Optional

from caffe_dcn.plugin.blocks import without_our_blocks
from caffe_dcn.plugin.overlay import RECORD, overlay, read_record, rewritten
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.files import writing

Changes = dict[str, Optional[bytes]]  # the new contents of each path, or None to delete it


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tree", type=Path, metavar="TREE", help="a checkout of BVLC Caffe or a fork"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the changes, and make none")
    parser.add_argument("--remove", action="store_true", help="put the tree back as it was")


def install(arguments: Namespace) -> None:
    """add the layers to your own Caffe tree, to build with its CMake or Makefile"""
    tree = arguments.tree
    if arguments.remove and not (tree / RECORD).is_file():
        raise DcnError(f"{tree} has no {RECORD}, so the plugin is not installed there")
    changes = _removal(tree) | ({} if arguments.remove else _addition(tree))
    changes = {name: it for name, it in changes.items() if it != _read(tree / name)}
    if arguments.dry_run:
        for name, content in sorted(changes.items()):
            print(
                "delete" if content is None else "edit" if (tree / name).exists() else "add", name
            )
        return
    # If it is cut short, the record still names every file that has been touched.
    for name in sorted(changes, key=lambda it: (it == RECORD) == arguments.remove):
        _write(tree / name, changes[name])
    print(f"Changed {len(changes)} files in {tree}." + " Now build it again." * bool(changes))


def _sources() -> Path:
    """A wheel has a copy of the three folders that a clone has at its top."""
    packaged = Path(__file__).with_name("sources")
    return packaged if packaged.is_dir() else Path(__file__).parents[3]


def _removal(tree: Path) -> Changes:
    added, edited = read_record(tree)
    present = {name: it for name in (*added, *edited) if (it := _read(tree / name)) is not None}
    if modified := [it for it in added if it in present and _digest(present[it]) != added[it]]:
        heading = "these files of ours have been edited; move them away to go on without them"
        raise DcnError.listing(heading, (str(tree / name) for name in modified))
    restored = {it: rewritten(present[it], without_our_blocks) for it in edited if it in present}
    return {**dict.fromkeys([RECORD, *added]), **restored}


def _addition(tree: Path) -> Changes:
    plugin = overlay(_sources(), tree)
    for kind in plugin.kept_layers:
        print(f"Keeping the tree's own {kind} layer, which may lack a CPU or a GPU pass.")
    record = {
        "added": {name: _digest(it) for name, it in plugin.added.items()},
        "edited": list(plugin.edited),
    }
    return {RECORD: json.dumps(record, indent=1).encode(), **plugin.added, **plugin.edited}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _write(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
        with suppress(OSError):  # at the first folder that is not empty
            for folder in path.parents:
                folder.rmdir()
        return
    with writing(path) as draft:
        draft.write_bytes(content)
