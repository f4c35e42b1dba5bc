"""DeepLab as in the DCN paper: a stride-16 trunk, two 1x1 layers and fixed bilinear upsampling."""

from typing import Any

from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.networks.blocks import (
    FROZEN,
    NetSpec,
    Top,
    add,
    convolution,
    layers,
    relu,
    weight_and_bias,
)
from caffe_dcn.networks.resnet import Form, ResNet
from caffe_dcn.pycaffe import Message, caffe

INPUT = "data"
SCORES = "croped_score"  # the published spelling
PROBABILITIES = "prob"

_STRIDE = 16
# Upsampling centres feature i on pixel 16 i + 15.5. The crop moves it to where the trunk looks:
# the paper's 8 for MSRA's unpadded pooling, and 16 for a trunk that is padded throughout.
_CROP_OFFSET = {Form.MSRA: 8, Form.TORCHVISION: 16}


def _scores(net: NetSpec, trunk: ResNet, classes: int, lr_mult: float = 1) -> Top:
    new_layer: dict[str, Any] = {
        "kernel_size": 1,
        "weight_filler": {"type": "gaussian", "std": 0.01},
        "param": weight_and_bias(lr_mult),
    }
    top = trunk.add_to(net, net[INPUT])
    top = relu(net, "relu_fc6", convolution(net, "fc6", top, num_output=1024, **new_layer))
    top = convolution(net, "score", top, num_output=classes, **new_layer)
    bilinear = {
        "num_output": classes,
        "group": classes,
        "kernel_size": 2 * _STRIDE,
        "stride": _STRIDE,
        "bias_term": False,
        "weight_filler": {"type": "bilinear"},
    }
    top = add(
        net, "upsampling", layers.Deconvolution(top, convolution_param=bilinear, param=[FROZEN])
    )
    return add(net, SCORES, layers.Crop(top, net[INPUT], axis=2, offset=_CROP_OFFSET[trunk.form]))


def train_net(
    trunk: ResNet, classes: int, data: dict[str, Any], head_lr_mult: float = 1
) -> Message:
    """`data` holds the fields of ImageSampleDataParameter."""
    net = caffe.NetSpec()
    net[INPUT], net.label = layers.ImageSampleData(ntop=2, **data)
    scores = _scores(net, trunk, classes, head_lr_mult)
    net.loss = layers.SoftmaxWithLoss(scores, net.label, loss_param={"ignore_label": IGNORED})
    return net.to_proto()


def deploy_net(trunk: ResNet, classes: int, height: int, width: int) -> Message:
    """The size is only where the input starts; it can be reshaped to any other."""
    net = caffe.NetSpec()
    net[INPUT] = layers.Input(shape={"dim": [1, 3, height, width]})
    net[PROBABILITIES] = layers.Softmax(_scores(net, trunk, classes))
    return net.to_proto()
