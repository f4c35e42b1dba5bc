"""ImageNet trunks: timm or torchvision weights in safetensors files, and MSRA's caffemodels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.networks.resnet import Form, ResNet
from caffe_dcn.pycaffe import caffe_pb2
from caffe_dcn.weights.caffemodel import Weights, read_caffemodel, weights_of

MEAN_BGR = {
    Form.MSRA: (103.06, 115.90, 123.15),
    Form.TORCHVISION: (103.53, 116.28, 123.675),
}
_TORCHVISION_STD_RGB = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_TRUNK_LAYER = re.compile(r"conv1$|(res|bn|scale)(_conv1|\d)")


@dataclass(frozen=True)
class Pretrained:
    """Weights under Caffe's layer names, for BGR input on the 0-255 scale less MEAN_BGR."""

    source: str
    form: Form
    weights: Weights

    @property
    def stem_bias(self) -> bool:
        return len(self.weights.get("conv1", ())) == 2


def load_pretrained(backbone: str, source: str | None = None) -> Pretrained:
    """`source` is a local file or the name of a Hugging Face model."""
    source = source or f"timm/{backbone}.tv_in1k"
    path = Path(source)
    if path.suffix in (".pth", ".pt", ".bin"):
        raise DcnError(
            f"{source} is a PyTorch pickle; convert it with "
            "safetensors.torch.save_file(torch.load(FILE), 'weights.safetensors')"
        )
    if path.suffix == ".caffemodel":
        return _from_caffemodel(path)
    if path.suffix != ".safetensors" and not path.is_file():
        path = _download(source)
    return Pretrained(source, Form.TORCHVISION, _from_safetensors(path, ResNet(backbone), source))


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and seldom needed

    # Its errors come from whichever HTTP library that version of it uses.
    with explaining(f"'{name}' is not a local file, and could not be downloaded", Exception):
        return Path(hf_hub_download(name, "model.safetensors"))


def _from_caffemodel(path: Path) -> Pretrained:
    model = read_caffemodel(path)
    # A caffemodel keeps each layer's settings, and pool1 tells the two forms apart.
    rounds_down = any(
        layer.name == "pool1" and layer.pooling_param.round_mode == caffe_pb2.PoolingParameter.FLOOR
        for layer in model.layer
    )
    trunk = {name: blobs for name, blobs in weights_of(model).items() if _TRUNK_LAYER.match(name)}
    return Pretrained(str(path), Form.TORCHVISION if rounds_down else Form.MSRA, trunk)


def _torchvision_names(trunk: ResNet) -> Iterator[tuple[str, str, str, str]]:
    """Our convolution and BatchNorm suffix, then theirs, for each pair of layers."""
    yield "conv1", "_conv1", "conv1", "bn1"
    for block in trunk.blocks():
        theirs = f"layer{block.stage - 1}.{block.position}"
        for number, name in enumerate(trunk.branch(block), 1):
            yield f"res{name}", name, f"{theirs}.conv{number}", f"{theirs}.bn{number}"
        if shortcut := trunk.shortcut(block):
            yield f"res{shortcut}", shortcut, f"{theirs}.downsample.0", f"{theirs}.downsample.1"


def _from_safetensors(path: Path, trunk: ResNet, source: str) -> Weights:
    with explaining(f"cannot read {source} as safetensors", OSError, SafetensorError, TypeError):
        arrays = load_file(path)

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
    # Their input is RGB divided by its deviation. Both fold into the first layer exactly.
    weights["conv1"][0] = (weights["conv1"][0] / _TORCHVISION_STD_RGB[:, None, None])[:, ::-1]
    return weights
