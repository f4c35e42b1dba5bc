"""The trunks and the DCN paper's DeepLab."""

import numpy as np
import pytest
from nets import feed, make_net

from caffe_dcn.networks import deformable_convolution
from caffe_dcn.networks.heads.deeplab import DeepLab
from caffe_dcn.networks.trunks.names import RESNETS
from caffe_dcn.networks.trunks.pretrained import load_pretrained
from caffe_dcn.networks.trunks.resnet import DEPTHS, Form, ResNet
from caffe_dcn.runtime.pycaffe import caffe
from caffe_dcn.weights.caffemodel import assign


def deploy_net(trunk, classes, height, width):
    return DeepLab(trunk, classes).deploy_net(height, width)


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
    assert tuple(DEPTHS) == RESNETS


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
