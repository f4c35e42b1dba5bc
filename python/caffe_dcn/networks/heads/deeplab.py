"""DeepLab as in the DCN paper: a stride-16 trunk, two 1x1 layers and fixed bilinear upsampling."""

from dataclasses import dataclass
from typing import Any

from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.networks.blocks import (
    FROZEN,
    INPUT,
    PROBABILITIES,
    NetSpec,
    Top,
    add,
    convolution,
    layers,
    new_layer,
    relu,
)
from caffe_dcn.networks.trunks.trunk import Trunk
from caffe_dcn.runtime.pycaffe import Message, caffe

_STRIDE = 16


@dataclass(frozen=True)
class DeepLab:
    trunk: Trunk
    classes: int
    head_lr_mult: float = 1

    align = 1

    def train_net(self, data: dict[str, Any]) -> Message:
        """`data` holds the fields of ImageSampleDataParameter."""
        net = caffe.NetSpec()
        net[INPUT], net.label = layers.ImageSampleData(ntop=2, **data)
        scores = self._scores(net)
        net.loss = layers.SoftmaxWithLoss(scores, net.label, loss_param={"ignore_label": IGNORED})
        return net.to_proto()

    def deploy_net(self, height: int, width: int) -> Message:
        """The size is only where the input starts; it can be reshaped to any other."""
        net = caffe.NetSpec()
        net[INPUT] = layers.Input(shape={"dim": [1, 3, height, width]})
        net[PROBABILITIES] = layers.Softmax(self._scores(net))
        return net.to_proto()

    def _scores(self, net: NetSpec) -> Top:
        def conv(name: str, bottom: Top, outputs: int) -> Top:
            settings = new_layer(outputs, self.head_lr_mult)
            return convolution(net, name, bottom, kernel_size=1, **settings)

        top = self.trunk.add_to(net, net[INPUT])[5]
        top = conv("score", relu(net, "relu_fc6", conv("fc6", top, 1024)), self.classes)
        bilinear = {
            "num_output": self.classes,
            "group": self.classes,
            "kernel_size": 2 * _STRIDE,
            "stride": _STRIDE,
            "bias_term": False,
            "weight_filler": {"type": "bilinear"},
        }
        net.upsampling = layers.Deconvolution(top, convolution_param=bilinear, param=[FROZEN])
        # Upsampling centres feature i on pixel 16 i + 15.5. The crop moves it to where the trunk
        # looks; 8 is the paper's, for MSRA's unpadded pooling.
        offset = 16 if self.trunk.centred else 8
        cropped = layers.Crop(net.upsampling, net[INPUT], axis=2, offset=offset)
        return add(net, "croped_score", cropped)  # the published spelling
