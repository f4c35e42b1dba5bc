"""An edit to one of Caffe's files, as a marked block that can be taken out again."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from caffe_dcn.errors import DcnError

_BEGIN, _END = "// BEGIN caffe-dcn\n", "// END caffe-dcn\n"
_ORIGINAL = "// was: "
_BLOCK = re.compile(f"{_BEGIN}(.*?){_END}", re.DOTALL)


@dataclass(frozen=True)
class Edit:
    path: str
    apply: Callable[[str], str]
    required: bool = True  # or else a tree may lack the file


def without_our_blocks(text: str) -> str:
    return _BLOCK.sub(lambda block: "".join(re.findall(f"{_ORIGINAL}(.*\n)", block[1])), text)


def insert(path: str, after: str, lines: str, replacing: str = "") -> Edit:
    """Adds a marked block after the first match of a pattern, which must end a line.

    The block keeps, as comments, any whole lines that it is `replacing`.
    """

    def apply(text: str) -> str:
        pattern = f"{after}(?P<old>{replacing})"
        if not (match := re.search(pattern, text, re.DOTALL)):
            raise DcnError(
                f"{path} differs too much from BVLC Caffe's: nothing matches {pattern!r}"
            )
        old = "".join(_ORIGINAL + line for line in match["old"].splitlines(keepends=True))
        block = f"{_BEGIN}{old}{lines.strip(chr(10))}\n{_END}"
        return text[: match.start("old")] + block + text[match.end() :]

    return Edit(path, apply)


def modernise(path: str, pattern: str, replacement: str) -> Edit:
    """Replaces what today's libraries reject, unless the tree has been fixed already."""
    return Edit(path, lambda text: re.sub(pattern, replacement, text), required=False)
