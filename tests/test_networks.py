"""DeepLab's definitions."""

import re
import zlib

import numpy as np
import pytest
from nets import feed, make_net

from caffe_dcn.networks import deformable_convolution
from caffe_dcn.networks.deeplab import deploy_net
from caffe_dcn.networks.resnet import DEPTHS, Form, ResNet
from caffe_dcn.options import BACKBONES
from caffe_dcn.pycaffe import caffe
from caffe_dcn.weights.caffemodel import assign
from caffe_dcn.weights.pretrained import load_pretrained

# The authors' release reads its offsets from an undilated window, under the 2017 border rule.
RELEASE = ResNet("resnet101", deformable_layers=3, offset_dilation=1, border="ORIGINAL_2017")


def golden_parameter(name, shape):
    """The rule by which the golden network's weights were drawn."""
    uniform = 2 * np.random.RandomState(zlib.crc32(name.encode())).random_sample(shape) - 1
    layer, _, kind = name.rpartition("_")
    if kind == "weight":
        gain = 2.5 if "offset" in layer else {"conv1": 0.03, "score": 2.5}.get(layer, 1.5)
        centred = uniform - uniform.mean((1, 2, 3), keepdims=True)
        return gain * np.sqrt(3 / np.prod(shape[1:])) * centred
    if kind == "gamma":
        return (1 + 0.2 * uniform) * (0.2 if layer.endswith("branch2c") else 1)
    return 1 + 0.3 * uniform if kind == "var" else 0.05 * uniform


def test_deeplab_reproduces_the_authors_network(shared):
    golden = np.load(shared / "golden/net_deeplab_dcn.npz")
    net = make_net(deploy_net(RELEASE, 21, 64, 64))
    for name, blobs in net.params.items():
        kinds = ("weight", "bias")
        if name.startswith("bn"):
            kinds, blobs[2].data[...] = ("moving_mean", "moving_var"), 1
        elif name.startswith("scale"):
            kinds, name = ("gamma", "beta"), name.replace("scale", "bn")
        for blob, kind in zip(blobs, kinds if name != "upsampling" else (), strict=False):
            key = f"{name}_{kind}"
            blob.data[...] = golden_parameter(key, blob.data.shape)
    feed(net, data=(golden["image"] - (123.15, 115.90, 103.06)).transpose(2, 0, 1)[None])

    blobs = {name: blob.data for name, blob in net.blobs.items()}
    for name, actual in {
        "pool1": blobs["pool1"][:, ::32],
        "res4b22": blobs["res4b22"][:, ::64],
        "res5a_branch2b_offset": blobs["res5a_branch2b_offset"],
        "res5c": blobs["res5c"][:, ::64],
        "score": blobs["score"],
        "croped_score": blobs["croped_score"][..., ::11, ::9],
        "probs": blobs["prob"][..., ::11, ::9],
    }.items():
        np.testing.assert_allclose(actual, golden[name], atol=1e-3, err_msg=name)
    assert (blobs["prob"].argmax(1) == golden["labels"]).mean() >= 0.999


@pytest.mark.parametrize(
    ("trunk", "count"), [(ResNet("resnet101"), 44_619_861), (RELEASE, 44_868_747)]
)
def test_parameter_counts_are_the_releases(trunk, count):
    params = make_net(deploy_net(trunk, 21, 64, 64)).params
    counted = [blobs for name, blobs in params.items() if not re.match("bn|upsampling", name)]
    assert sum(blob.count for blobs in counted for blob in blobs) == count


@pytest.mark.parametrize(
    ("backbone", "blocks"),
    [
        ("resnet101", ""),
        ("resnet101", "5c"),
        ("resnet101", "5b 5c"),
        ("resnet50", "5a 5b 5c"),
        ("resnet50", "4d 4e 4f 5a 5b 5c"),
        ("resnet101", "4b20 4b21 4b22 5a 5b 5c"),
    ],
)
def test_the_papers_ablations(backbone, blocks):
    trunk = ResNet(backbone, deformable_layers=len(blocks.split()))
    names = [
        it.name for it in deploy_net(trunk, 2, 64, 64).layer if it.type == "DeformableConvolution"
    ]
    assert names == [f"res{block}_branch2b" for block in blocks.split()]


def test_atrous_baselines_dilate_the_last_stage():
    settings = {
        it.name: it.convolution_param
        for it in deploy_net(ResNet("resnet50", dilation=6), 2, 64, 64).layer
    }
    dilated = {
        name: (*p.dilation, *p.pad)
        for name, p in settings.items()
        if max(p.dilation, default=1) > 1
    }
    assert dilated == {f"res5{block}_branch2b": (6, 6) for block in "abc"}


def test_every_backbone_is_offered():
    assert tuple(DEPTHS) == BACKBONES


@pytest.mark.parametrize("form", Form)
def test_a_deformable_network_starts_as_its_plain_twin_at_any_size(form, resnet18_file):
    weights = load_pretrained("resnet18", str(resnet18_file)).weights
    twins = [
        make_net(deploy_net(ResNet("resnet18", form, deformable_layers=n), 3, 64, 64))
        for n in (0, 9)
    ]
    weights |= {name: [blob.data for blob in twins[0].params[name]] for name in ("fc6", "score")}
    for net in twins:
        assign(net, weights, "the test", optional=net.params)
    for size in [(32, 32), (33, 47), (48, 49), (65, 130)]:
        data = np.random.default_rng(0).normal(0, 60, (1, 3, *size))
        plain, deformable = (feed(net, data=data)["prob"] for net in twins)
        assert plain.shape == (1, 3, *size) and plain.std() > 1e-3
        np.testing.assert_allclose(deformable, plain, atol=1e-5)


def test_the_netspec_helper_keeps_strided_offsets_aligned():
    spec = caffe.NetSpec()
    spec.data = caffe.layers.Input(shape={"dim": [1, 4, 20, 21]})
    deformable_convolution(
        spec,
        "bent",
        spec.data,
        num_output=6,
        kernel_size=5,
        stride=2,
        deformable_group=2,
        offset_dilation=3,
    )
    assert make_net(spec.to_proto()).blobs["bent_offset"].data.shape == (1, 100, 8, 9)
