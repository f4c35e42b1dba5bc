"""Parses prototxts that use the fields of Caffe's forks."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, text_format

from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2, edited_schema, read_text, upgraded

_Field = descriptor_pb2.FieldDescriptorProto
_BOOL, _FLOAT, _INT, _TEXT = (
    _Field.TYPE_BOOL,
    _Field.TYPE_FLOAT,
    _Field.TYPE_INT32,
    _Field.TYPE_STRING,
)
# By message, each with its type or that of its own message. All may repeat.
_FORK_FIELDS: dict[str, dict[str, int | str]] = {
    "LayerParameter": {
        "modulated_deformable_convolution_param": "DeformableConvolutionParameter",
        "seg_accuracy_param": "SegAccuracyParameter",
        "mat_write_param": "MatWriteParameter",
    },
    "BatchNormParameter": {"update_global_stats": _BOOL},
    "DropoutParameter": {"scale_train": _BOOL},
    "ImageDataParameter": {"ignore_label": _INT, "label_type": "LabelType"},
    "LossParameter": {"pre_fixed_normalizer": _FLOAT},
    "MatWriteParameter": {"prefix": _TEXT, "source": _TEXT, "strip": _INT, "period": _INT},
    "PoolingParameter": {"ceil_mode": _BOOL},
    "SegAccuracyParameter": {"metric": "Metric", "ignore_label": _INT, "reset": _BOOL},
    "TransformationParameter": {"scale_factors": _FLOAT, "crop_width": _INT, "crop_height": _INT},
}
_FORK_ENUMS = {
    "LabelType": ["NONE", "IMAGE", "PIXEL"],
    "Metric": ["PixelAccuracy", "ClassAccuracy", "PixelIOU"],
}
_FIRST_FREE_NUMBER = 100_000_000


def _add_fork_fields(schema: descriptor_pb2.FileDescriptorProto) -> None:
    for name, values in _FORK_ENUMS.items():
        enum = schema.enum_type.add(name=name)
        for number, value in enumerate(values):
            enum.value.add(name=value, number=number)
    known = {message.name: message for message in schema.message_type}
    known["LossParameter"].enum_type[0].value.add(name="PRE_FIXED", number=_FIRST_FREE_NUMBER)
    for name, fields in _FORK_FIELDS.items():
        message = known.get(name) or schema.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields.items(), _FIRST_FREE_NUMBER):
            added = message.field.add(name=field, number=number, label=_Field.LABEL_REPEATED)
            if isinstance(kind, str):
                added.type_name = f".caffe.{kind}"
            else:
                added.type = kind  # type: ignore[assignment]


@cache
def _fork_net() -> Message:
    return edited_schema(_add_fork_fields)


@dataclass(frozen=True)
class ForkText:
    path: Path
    net: Message | None = None  # with the forks' fields
    solver: Message | None = None


def read_fork_text(path: Path) -> ForkText:
    """A network or a solver. An error lists every field that it does not know."""
    text = read_text(path)
    solver, net = caffe_pb2.SolverParameter(), _fork_net()()
    with explaining(f"cannot read {path}", text_format.ParseError, RecursionError):
        is_solver = re.search(r"(?m)^[^#\n]*\bbase_lr\s*:", text)
        message = text_format.Parse(text, solver if is_solver else net, allow_unknown_field=True)
        unknown = _unknown_fields(text, message)
    if unknown:
        raise DcnError.listing(f"{path} has fields that nothing here matches", unknown)
    if is_solver:
        return ForkText(path, solver=solver)
    with explaining(str(path), DcnError):
        net = upgraded(net)
    if not net.layer:
        raise DcnError(f"{path} has no layers, and is no solver")
    for pooling in (layer.pooling_param for layer in net.layer if layer.pooling_param.ceil_mode):
        pooling.round_mode = pooling.CEIL if pooling.ceil_mode[-1] else pooling.FLOOR
        pooling.ClearField("ceil_mode")
    return ForkText(path, net=net)


def read_bvlc_net(path: Path) -> Message:
    """A network that needs no more of a fork than its way to write `round_mode`."""
    if not (net := read_fork_text(path).net):
        raise DcnError(f"{path} is a solver; name its network")
    with explaining(f"{path} needs caffe-dcn import first", text_format.ParseError):
        return text_format.Parse(text_format.MessageToString(net), caffe_pb2.NetParameter())


def _unknown_fields(text: str, net: Message) -> list[str]:
    """The parser can skip them, but does not say which."""
    tokens = text_format.Tokenizer(text.split("\n"))
    scopes, unknown, previous = [net.DESCRIPTOR], [], ""
    inner = None
    while not tokens.AtEnd():
        token, scope = tokens.token, scopes[-1]
        if token in (":", "{", "<") and previous.isidentifier():
            field = scope and scope.fields_by_name.get(previous)
            inner = field and field.message_type
            if scope and not field:
                unknown.append(f"{scope.name}.{previous}")
        if token in ("{", "<"):
            scopes.append(inner)
        elif token in ("}", ">"):
            scopes.pop()
        previous = token
        tokens.NextToken()
    return list(dict.fromkeys(unknown))
