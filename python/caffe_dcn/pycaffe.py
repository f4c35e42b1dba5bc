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
    path.write_text(text_format.MessageToString(message, as_utf8=True), "utf-8")


def read_prototxt(message: Message, path: Path) -> Message:
    with explaining(f"cannot read {path}", OSError, UnicodeError, text_format.ParseError):
        return text_format.Parse(path.read_text("utf-8"), message)
