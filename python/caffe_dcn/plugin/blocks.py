"""Edits to Caffe's files, as marked blocks that keep the lines they replace and can be undone."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from caffe_dcn.runtime.errors import DcnError

_BLOCK = re.compile(r"^(//|#) BEGIN caffe-dcn\n(.*?)^\1 END caffe-dcn\n", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    path: str
    apply: Callable[[str], str]
    required: bool = True  # or else a tree may lack the file


def without_our_blocks(text: str) -> str:
    return _BLOCK.sub(lambda it: "".join(re.findall(f"(?m)^{it[1]} was: (.*\n)", it[2])), text)


def _block(path: str, old: str, new: str) -> str:
    mark = "//" if path.endswith(("pp", ".cu", ".proto")) else "#"
    kept = "".join(f"{mark} was: {line}" for line in re.findall(".*\n", old))
    return f"{mark} BEGIN caffe-dcn\n{kept}{new}{mark} END caffe-dcn\n"


def insert(path: str, after: str, lines: str, replacing: str = "", required: bool = True) -> Edit:
    """Adds a block after the first match of a pattern, which must end a line.

    It takes the place of any whole lines that it is `replacing`.
    """

    def apply(text: str) -> str:
        pattern = f"{after}(?P<old>{replacing})"
        if not (match := re.search(pattern, text, re.DOTALL)):
            raise DcnError(
                f"{path} differs too much from BVLC Caffe's: nothing matches {pattern!r}"
            )
        block = _block(path, match["old"], lines.strip("\n") + "\n")
        return text[: match.start("old")] + block + text[match.end() :]

    return Edit(path, apply, required)


def modernise(path: str, pattern: str, replacement: str) -> Edit:
    """Rewrites each line that has the pattern. A tree that lacks it has been fixed already."""

    def rewrite(lines: re.Match[str]) -> str:
        if lines["ours"]:
            return lines[0]
        return _block(path, lines[0], re.sub(pattern, replacement, lines[0]))

    ours = r"(?P<ours>(?://|#) BEGIN caffe-dcn\n(?s:.*?) END caffe-dcn\n)"
    whole_lines = re.compile(f"^(?:{ours}|.*(?:{pattern}).*\n)", re.MULTILINE)
    return Edit(path, lambda text: whole_lines.sub(rewrite, text), required=False)
