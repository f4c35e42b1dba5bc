"""pycaffe without its hundreds of log lines per network, unless the user imported it first."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from caffe_dcn.runtime.errors import explaining
from caffe_dcn.runtime.files import within_limit, write_text, writing

# glog reads the variable once, as it loads. Child processes should not inherit it.
_LOG_LEVEL = "GLOG_minloglevel"
_silenced = _LOG_LEVEL not in os.environ
os.environ.setdefault(_LOG_LEVEL, "2")
with explaining("cannot load Caffe", ImportError):
    import caffe
    from caffe.proto import caffe_pb2

if _silenced:
    del os.environ[_LOG_LEVEL]

__all__ = ["caffe", "caffe_pb2"]

Message = Any  # caffe_pb2 is generated at build time, without type information
Net = Any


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
    write_text(path, text)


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


def read_text(path: Path) -> str:
    with explaining(f"cannot read {path}", OSError, UnicodeError):
        return within_limit(path).read_text("utf-8-sig")


def read_prototxt(message: Message, path: Path) -> Message:
    with explaining(f"cannot read {path}", text_format.ParseError, RecursionError):
        return text_format.Parse(read_text(path), message)


def make_net(definition: Message | str, phase: int = caffe.TEST) -> Net:
    """pycaffe itself only reads files."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.prototxt").write_text(str(definition), "utf-8")
        return caffe.Net(f"{folder}/net.prototxt", phase)


def save_net(net: Net, path: Path) -> None:
    with writing(path) as draft, explaining(f"cannot write {path}", RuntimeError):
        net.save(os.fsencode(draft))


def upgraded(net: Message) -> Message:
    """With V1 `layers` and the `input` fields turned into today's layers, by Caffe's own rules."""
    if not (net.layers or net.input):
        return net
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "net")).write_bytes(net.SerializeToString())
        with explaining("Caffe cannot upgrade this network", ValueError):
            caffe._caffe.upgrade_net_file(str(path))
        return type(net).FromString(path.read_bytes())


def edited_schema(edit: Callable[[descriptor_pb2.FileDescriptorProto], None]) -> Message:
    """The NetParameter class of a changed copy of caffe.proto."""
    schema = descriptor_pb2.FileDescriptorProto.FromString(caffe_pb2.DESCRIPTOR.serialized_pb)
    edit(schema)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe.NetParameter"))
