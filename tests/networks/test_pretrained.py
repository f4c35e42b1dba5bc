"""Converted trunks compute what their source networks do."""

import numpy as np
import pytest
from nets import feed, make_net
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file
from synthetic import write_resnet
from weight_files import hub_file

from caffe_dcn.networks.trunks import pretrained
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.pycaffe import caffe
from caffe_dcn.weights.caffemodel import assign

IMAGE = np.random.default_rng(0).integers(0, 256, (70, 100, 3), np.uint8)
NORMALISED = ((IMAGE / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)


def windows(x, size, stride):
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2])
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def source_features(arrays):
    """torchvision's ResNet, in NumPy, with the structure read from its own keys."""

    def layer(x, conv, norm, stride=1):
        weight = arrays[f"{conv}.weight"]
        x = np.tensordot(weight, windows(x, weight.shape[2], stride), [(1, 2, 3), (0, 3, 4)])
        mean, variance, gain, bias = (
            arrays[f"{norm}.{kind}"][:, None, None]
            for kind in ("running_mean", "running_var", "weight", "bias")
        )
        return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias

    x = windows(layer(NORMALISED, "conv1", "bn1", 2).clip(0), 3, 2).max((3, 4))
    blocks = {tuple(map(int, key[5:].split(".")[:2])) for key in arrays if key.startswith("layer")}
    for stage, index in sorted(blocks):
        name, stride = f"layer{stage}.{index}", 2 if index == 0 and stage > 1 else 1
        depth = 3 if f"{name}.conv3.weight" in arrays else 2
        y = x
        for i in range(1, depth + 1):
            y = layer(
                y.clip(0), f"{name}.conv{i}", f"{name}.bn{i}", stride if i == depth - 1 else 1
            )
        if f"{name}.downsample.0.weight" in arrays:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + y).clip(0)
    return x


def trunk_net(trunk):
    spec = caffe.NetSpec()
    spec.data = caffe.layers.Input(shape={"dim": [1, 3, 64, 64]})
    trunk.add_to(spec, spec.data)
    return make_net(spec.to_proto())


def assert_features(backbone, source, expected):
    converted = pretrained.load_pretrained(backbone, source)
    net = trunk_net(ResNet(backbone, converted.form, output_stride=32))
    assign(net, converted.weights, "the test")
    data = Preprocessing(pretrained.MEAN_BGR[converted.form], 70, 100)(IMAGE)
    (features,) = feed(net, data=data[None]).values()
    np.testing.assert_allclose(features[0], expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50", "resnet101"])
def test_local_files(backbone, tmp_path):
    file = write_resnet(tmp_path / "trunk.safetensors", backbone)
    assert_features(backbone, str(file), source_features(load_file(file)))


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_the_default_downloads(backbone):
    assert_features(backbone, None, source_features(load_file(hub_file(backbone))))


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_against_torchvision_itself(backbone):
    torchvision = pytest.importorskip("torchvision", reason="scripts/setup.sh benchmark adds it")
    import torch

    source = torchvision.models.get_model(backbone).eval()
    source.load_state_dict({k: torch.tensor(v) for k, v in load_file(hub_file(backbone)).items()})
    with torch.no_grad():
        features = torch.nn.Sequential(*[*source.children()][:-2])(
            torch.tensor(NORMALISED[None]).float()
        )
    assert_features(backbone, None, features[0].numpy())


@pytest.mark.parametrize(("form", "stem_bias"), [(Form.MSRA, True), (Form.TORCHVISION, False)])
def test_a_caffemodel_brings_its_own_form(form, stem_bias, tmp_path, dataset, new_run):
    net = trunk_net(ResNet("resnet18", form, stem_bias, output_stride=32))
    net.params["res5b_branch2b"][0].data[...] = 0.25
    net.save(str(tmp_path / "trunk.caffemodel"))
    run = new_run(dataset, tmp_path / "run", "--weights", tmp_path / "trunk.caffemodel")
    deploy = run / "deploy.prototxt"
    made = caffe.Net(str(deploy), caffe.TEST, weights=str(run / "initial.caffemodel"))
    assert ("round_mode: FLOOR" in deploy.read_text()) == (form is Form.TORCHVISION)
    assert len(made.params["conv1"]) == 1 + stem_bias
    assert (made.params["res5b_branch2b"][0].data == 0.25).all()


@pytest.mark.parametrize(
    ("removed", "added", "message"),
    [
        ("layer2.0.bn1.running_var", None, "bn3a_branch2a: no weights"),
        (None, "layer3.2.conv1.weight", "layer3.2.conv1.weight: no such layer"),
        (None, "layer4.1.conv2.weight", r"res5b_branch2b: needs shapes \[\(512, 512, 3, 3\)\]"),
    ],
)
def test_weights_that_do_not_fit_are_listed(
    resnet18_file, tmp_path, dataset, new_run, removed, added, message
):
    arrays = load_file(resnet18_file) | ({added: np.zeros((2, 2), np.float32)} if added else {})
    arrays.pop(removed, None)
    save_file(arrays, tmp_path / "odd.safetensors")
    with pytest.raises(SystemExit, match=message):
        new_run(dataset, tmp_path / "run", "--weights", tmp_path / "odd.safetensors")
