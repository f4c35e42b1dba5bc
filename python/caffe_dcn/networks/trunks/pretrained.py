"""Weights to start from: timm or torchvision trunks, caffemodels and MXNet's trunks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from caffe_dcn.networks.trunks.names import ALIGNED_INCEPTION, VGG
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.networks.trunks.vgg import STAGES
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2
from caffe_dcn.runtime.wiring import DEFORMABLE, window_of
from caffe_dcn.weights.caffemodel import (
    Array,
    Weights,
    read_caffemodel,
    stored_border,
    stored_deviations,
    weights_of,
)
from caffe_dcn.weights.mxnet import caffe_weights, read_params

MEAN_BGR = {
    Form.MSRA: (103.06, 115.90, 123.15),
    Form.TORCHVISION: (103.53, 116.28, 123.675),
}
_TORCHVISION_STD_RGB = 255 * np.array([0.229, 0.224, 0.225], np.float32)
# Not DeepLab v2's copies at other scales, which end in _res05 or _res075.
_RESIDUAL_LAYER = re.compile(r"(?!.*_res0)(conv1$|(res|air|bn|scale)(_conv1|\d))")
_VGG_LAYER = re.compile(r"(?!.*_res0)(conv\d_|fc[67])")


@dataclass(frozen=True)
class Pretrained:
    """Weights under Caffe's layer names, for BGR input on the 0-255 scale less MEAN_BGR."""

    source: str
    form: Form
    weights: Weights  # of the trunk
    heads: Weights = field(default_factory=dict)
    deviations: Sequence[float] = (1, 1, 1, 1)  # of the heads' box regressor
    deformable_settings: dict[str, Any] = field(default_factory=dict)  # fields of Trunk

    @property
    def stem_bias(self) -> bool:
        return len(self.weights.get("conv1", ())) == 2


def load_pretrained(backbone: str, source: str | None = None) -> Pretrained:
    """`source` is a local file, or the name of a Hugging Face model."""
    if stored := _read_stored(source):
        return _from_stored(*stored, backbone, str(source))
    if backbone == ALIGNED_INCEPTION:
        raise DcnError(
            f"no pretrained {backbone} is published. Train models/classifier/{backbone}-imagenet "
            "first, and name its .caffemodel with --weights."
        )
    source = source or f"timm/{backbone}.tv_in1k"
    path = Path(source)
    if path.suffix in (".pth", ".pt", ".bin"):
        raise DcnError(
            f"{source} is a PyTorch pickle; convert it with "
            "safetensors.torch.save_file(torch.load(FILE), 'weights.safetensors')"
        )
    if path.suffix != ".safetensors" and not path.is_file():
        path = _download(source)
    with explaining(f"cannot read {source} as safetensors", OSError, SafetensorError, TypeError):
        arrays = load(path.read_bytes())
    weights = _vgg(arrays, source) if backbone == VGG else _resnet(arrays, ResNet(backbone), source)
    # Their input is RGB divided by its deviation. Both fold into the first layer exactly.
    first = next(iter(weights.values()))
    first[0] = (first[0] / _TORCHVISION_STD_RGB[:, None, None])[:, ::-1]
    return Pretrained(source, Form.TORCHVISION, weights)


def stored_backbone(source: str | None) -> str | None:
    stored = _read_stored(source)
    return backbone_of(stored[0]) if stored else None


def backbone_of(weights: Weights) -> str:
    """By a layer that it alone has. Whether the rest fits shows when they are loaded."""
    marks = {"conv5_3": VGG, "res4b22_branch2a": "resnet101", "res4f_branch2a": "resnet50"}
    if any(name.startswith("air") for name in weights):
        return ALIGNED_INCEPTION
    return next((backbone for mark, backbone in marks.items() if mark in weights), "resnet18")


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and seldom needed

    # Its errors come from whichever HTTP library that version of it uses.
    with explaining(f"'{name}' is not a local file, and could not be downloaded", Exception):
        return Path(hf_hub_download(name, "model.safetensors"))


def _read_stored(source: str | None) -> tuple[Weights, Sequence[Message]] | None:
    """The weights and the layers' settings, if the source has Caffe's names for them."""
    path = Path(source or "")
    if path.suffix == ".params":
        weights = caffe_weights(read_params(path), path)
        if any(name.endswith("_offset") for name in weights):
            raise DcnError(f"{path} is a whole network; import it, and give that run to --weights")
        return weights, ()
    if path.suffix != ".caffemodel":
        return None
    model = read_caffemodel(path)
    return weights_of(model), model.layer


def _from_stored(
    weights: Weights, layers: Sequence[Message], backbone: str, source: str
) -> Pretrained:
    # A caffemodel keeps each layer's settings, and pool1 tells the two forms apart.
    rounds_down = any(
        layer.name == "pool1" and layer.pooling_param.round_mode == caffe_pb2.PoolingParameter.FLOOR
        for layer in layers
    )
    form = Form.TORCHVISION if rounds_down and backbone != ALIGNED_INCEPTION else Form.MSRA
    pattern = _VGG_LAYER if backbone == VGG else _RESIDUAL_LAYER
    trunk = {name: blobs for name, blobs in weights.items() if pattern.match(name)}
    heads = {name: blobs for name, blobs in weights.items() if name not in trunk}
    if backbone == VGG and "fc6" in trunk and "fc7" in trunk:
        trunk |= _atrous_layers(trunk["fc6"], trunk["fc7"])
    settings = deformable_settings(trunk, layers)
    return Pretrained(source, form, trunk, heads, stored_deviations(layers), settings)


def deformable_settings(weights: Weights, layers: Sequence[Message] = ()) -> dict[str, Any]:
    """The fields of a Trunk in which these offsets keep their meaning."""
    steered = [name for name in weights if f"{name}_offset" in weights]
    if not steered:
        return {}
    name, stored = steered[-1], {layer.name: layer for layer in layers}
    settings: dict[str, Any] = {"deformable_group": len(weights[f"{name}_offset"][0]) // 18}
    if name in stored and stored[name].type == DEFORMABLE:
        border = stored_border(stored[name])
        rules = caffe_pb2.DeformableConvolutionParameter.Border
        settings["border"] = "ORIGINAL_2017" if border is None else rules.Name(border)
        dilation = window_of(stored[f"{name}_offset"].convolution_param).dilation
        if dilation != window_of(stored[name].deformable_convolution_param).dilation:
            settings["offset_dilation"] = dilation[0]
    return settings


def _torchvision_names(trunk: ResNet) -> Iterator[tuple[str, str, str, str]]:
    """Our convolution and BatchNorm suffix, then theirs, for each pair of layers."""
    yield "conv1", "_conv1", "conv1", "bn1"
    for block in trunk.blocks():
        theirs = f"layer{block.stage - 1}.{block.position}"
        for number, name in enumerate(trunk.branch(block), 1):
            yield f"res{name}", name, f"{theirs}.conv{number}", f"{theirs}.bn{number}"
        if shortcut := trunk.shortcut(block):
            yield f"res{shortcut}", shortcut, f"{theirs}.downsample.0", f"{theirs}.downsample.1"


def _resnet(arrays: dict[str, Array], trunk: ResNet, source: str) -> Weights:
    keys: dict[str, list[str]] = {}
    for conv, suffix, their_conv, their_norm in _torchvision_names(trunk):
        keys[conv] = [f"{their_conv}.weight"]
        keys[f"bn{suffix}"] = [f"{their_norm}.running_mean", f"{their_norm}.running_var"]
        keys[f"scale{suffix}"] = [f"{their_norm}.weight", f"{their_norm}.bias"]
    problems = [f"{name}: no weights" for name in keys if not arrays.keys() >= set(keys[name])]
    known = {key for group in keys.values() for key in group}
    extra = (key for key in arrays if key.endswith(".weight") and key not in {*known, "fc.weight"})
    problems += (f"{key}: no such layer" for key in extra)
    if problems:
        raise DcnError.listing(f"{source} is not a torchvision-style {trunk.backbone}", problems)

    weights = {name: [arrays[key].astype(np.float32) for key in keys[name]] for name in keys}
    for name, blobs in weights.items():
        if name.startswith("bn"):
            blobs.append(np.ones(1, np.float32))  # Caffe divides the statistics by this
    return weights


def _vgg(arrays: dict[str, Array], source: str) -> Weights:
    theirs, index = {}, 0
    for stage, (count, _) in STAGES.items():
        for number in range(1, count + 1):
            theirs[f"conv{stage}_{number}"] = f"features.{index}"
            index += 2 + (number == count)  # their ReLUs and poolings are numbered too
    dense = ("classifier.0", "classifier.3")
    if "pre_logits.fc1.weight" in arrays:  # timm's names
        dense = ("pre_logits.fc1", "pre_logits.fc2")
    theirs["fc6"], theirs["fc7"] = dense
    with explaining(f"{source} is not a torchvision-style {VGG}; it lacks", KeyError):
        weights = {
            name: [np.asarray(arrays[f"{key}.{kind}"], np.float32) for kind in ("weight", "bias")]
            for name, key in theirs.items()
        }
    return weights | _atrous_layers(weights["fc6"], weights["fc7"])


def _atrous_layers(fc6: list[Array], fc7: list[Array]) -> Weights:
    """DeepLab keeps every fourth filter and 3x3 of the 7x7 taps, and starts all branches alike."""
    if fc6[0].size == 4096 * 512 * 7 * 7 and fc7[0].size == 4096 * 4096:
        fc6 = [fc6[0].reshape(4096, 512, 7, 7)[::4, :, ::3, ::3], fc6[1].ravel()[::4]]
        fc7 = [fc7[0].reshape(4096, 4096, 1, 1)[::4, ::4], fc7[1].ravel()[::4]]
    suffixes = ("", "_1", "_2", "_3", "_4")
    return {name + s: blobs for name, blobs in (("fc6", fc6), ("fc7", fc7)) for s in suffixes}
