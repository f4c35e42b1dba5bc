"""Our messages and fields in a caffe.proto, which in a fork may have some of them already."""

from __future__ import annotations

import re
from collections.abc import Iterator

from caffe_dcn.plugin.blocks import ADDED, ChangedFile
from caffe_dcn.runtime.errors import DcnError

CAFFE_PROTO = "src/caffe/proto/caffe.proto"

_EXTEND = re.compile(r"^extend (\w+) \{\n(.*?)^\}\n", re.DOTALL | re.MULTILINE)
_MESSAGE = re.compile(r"^message\s+(\w+)\s*\{(.*?)^\}", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"\b(?:optional|required|repeated)\s+[\w.]+\s+(\w+)\s*=\s*(\d+)")


def messages(proto: str) -> dict[str, dict[str, int]]:
    """The number of each field, by message. An `extend` counts as its message."""
    bare = re.sub(r"//.*|/\*(?s:.*?)\*/", "", proto).replace("\nextend ", "\nmessage ")
    return {
        name: {field: int(number) for field, number in _FIELD.findall(body)}
        for name, body in _MESSAGE.findall(bare)
    }


def without_layer(extension: str, kind: str) -> str:
    """Leaves out the message of a layer type, and the field that holds it."""
    extension = re.sub(rf"(?m)^  optional {kind}Parameter .*\n", "", extension)
    return re.sub(rf"(?ms)^message {kind}Parameter \{{\n.*?^\}}\n", "", extension)


def clashes(extension: str, proto: str) -> Iterator[str]:
    """Other numbers for our fields would make snapshots that no other build can read."""
    theirs, extended = messages(proto), {name for name, _ in _EXTEND.findall(extension)}
    for message, fields in messages(extension).items():
        if message not in extended:
            if message in theirs:
                yield f"message {message} exists already"
            continue
        if message not in theirs:
            raise DcnError(f"{CAFFE_PROTO} has no message {message}")
        by_number = {number: name for name, number in theirs[message].items()}
        for name, number in fields.items():
            if name in theirs[message]:
                yield f"{message} has a field {name} already"
            elif number in by_number:
                yield f"field {number} of {message} is {by_number[number]}, but we need {name}"


def extend(proto: ChangedFile, extension: str) -> None:
    def add(after: str, text: str) -> None:
        whole = "".join(proto.lines())
        if not (match := re.search(after, whole, re.DOTALL)):
            raise DcnError(f"{CAFFE_PROTO} differs too much from BVLC Caffe's: it lacks {after!r}")
        lines = [(ADDED, f"{line}\n") for line in text.strip("\n").split("\n")]
        proto.change(whole.count("\n", 0, match.end()), lines)

    for message, fields in _EXTEND.findall(extension):
        add(rf"\nmessage {message} \{{.*?\n(?=\}})", fields)
    _heading, _, ours = _EXTEND.sub("", extension).partition("\n\n")
    add(r"\npackage caffe;[^\n]*\n", ours)
