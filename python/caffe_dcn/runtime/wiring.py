"""Reading a network's definition: the windows of its layers, and what feeds what."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from caffe_dcn.runtime.pycaffe import Message

Pair = tuple[int, int]  # down, then across

DEFORMABLE, DEFORMABLE_POOLING = "DeformableConvolution", "DeformablePSROIPooling"


class Window(NamedTuple):
    kernel: Pair
    stride: Pair
    pad: Pair
    dilation: Pair


def window_settings(layer: Message) -> Message | None:
    """The message that holds a layer's window, if it has one."""
    if layer.type in ("Convolution", "Deconvolution"):
        return layer.convolution_param
    if layer.type == "Pooling" and not layer.pooling_param.global_pooling:
        return layer.pooling_param
    return layer.deformable_convolution_param if layer.type == DEFORMABLE else None


def window_of(settings: Message) -> Window:
    def pair(name: str, usual: int) -> Pair:
        stem = name.removesuffix("_size")
        if any(field.name in (f"{stem}_h", f"{stem}_w") for field, _ in settings.ListFields()):
            return getattr(settings, f"{stem}_h"), getattr(settings, f"{stem}_w")
        given = getattr(settings, name, usual)
        values = [given] if isinstance(given, int) else given or [usual]
        return values[0], values[-1]

    return Window(pair("kernel_size", 1), pair("stride", 1), pair("pad", 0), pair("dilation", 1))


def runs_in(layer: Message, phase: int) -> bool:
    def meets(rule: Message) -> bool:
        return not rule.stage and (not rule.HasField("phase") or rule.phase == phase)

    return any(map(meets, layer.include)) if layer.include else not any(map(meets, layer.exclude))


def steering(layer: Message) -> Sequence[str]:
    """The bottoms that move or weigh a deformable layer's samples."""
    first = {DEFORMABLE: 1, "ModulatedDeformableConvolution": 1, DEFORMABLE_POOLING: 2}
    return list(layer.bottom[first.get(layer.type, len(layer.bottom)) :])


def ancestors(layers: Sequence[Message], blobs: Iterable[str]) -> list[Message]:
    """The layers that these blobs depend on, in order."""
    needed, found = set(blobs), []
    for layer in reversed(layers):
        if needed.intersection(layer.top):
            needed.update(layer.bottom)
            found.append(layer)
    return found[::-1]


def descendants(layers: Sequence[Message], blob: str) -> list[Message]:
    """The layers that depend on a blob, in order."""
    reached, found = {blob}, []
    for layer in layers:
        if reached.intersection(layer.bottom):
            reached.update(layer.top)
            found.append(layer)
    return found


def unread(layers: Sequence[Message], besides: Sequence[str] = ()) -> list[str]:
    """The blobs that these layers end in."""
    read = {blob for it in layers for blob in it.bottom if blob not in it.top}
    return [blob for it in layers for blob in it.top if blob not in {*read, *besides}]


def producer(layers: Sequence[Message], blob: str) -> Message:
    """The last layer that writes it."""
    return [layer for layer in layers if blob in layer.top][-1]


def rename_blob(layers: Iterable[Message], old: str, new: str) -> None:
    for layer in layers:
        for blobs in (layer.bottom, layer.top):
            blobs[:] = [new if it == old else it for it in blobs]
