"""pycaffe without its hundreds of log lines per network, unless the user imported it first."""

import os
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from caffe_dcn.errors import explaining

# glog reads the variable once, as it loads. Child processes should not inherit it.
_LOG_LEVEL = "GLOG_minloglevel"
_silenced = _LOG_LEVEL not in os.environ
os.environ.setdefault(_LOG_LEVEL, "2")
import caffe  # noqa: E402
from caffe.proto import caffe_pb2  # noqa: E402

if _silenced:
    del os.environ[_LOG_LEVEL]

__all__ = ["Message", "caffe", "caffe_pb2", "read_prototxt", "write_prototxt"]

Message = Any  # caffe_pb2 is generated at build time, without type information


def write_prototxt(message: Message, path: Path) -> None:
    """A line for each group of a layer's settings keeps a deep network readable."""
    if not isinstance(message, caffe_pb2.NetParameter):
        text = text_format.MessageToString(message, as_utf8=True)
    else:
        header = caffe_pb2.NetParameter()
        header.CopyFrom(message)
        header.ClearField("layer")
        text = text_format.MessageToString(header, as_utf8=True)
        text += "".join(map(_layer_text, message.layer))
    path.write_text(text, "utf-8")


def _layer_text(layer: Message) -> str:
    wiring, groups = "", ""
    for field, value in layer.ListFields():
        alone = caffe_pb2.LayerParameter(**{field.name: value})
        text = text_format.MessageToString(alone, as_utf8=True, as_one_line=True)
        if field.message_type:
            groups += f"  {text}\n"
        else:
            wiring += f" {text}"
    return f"layer {{\n {wiring}\n{groups}}}\n"


def read_prototxt(message: Message, path: Path) -> Message:
    with explaining(f"cannot read {path}", OSError, UnicodeError, text_format.ParseError):
        return text_format.Parse(path.read_text("utf-8"), message)
