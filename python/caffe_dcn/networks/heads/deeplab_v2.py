"""DeepLab v2: atrous classifiers on a stride-8 trunk, optionally at three scales."""

from dataclasses import dataclass
from typing import Any

from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.networks.blocks import (
    INPUT,
    PROBABILITIES,
    NetSpec,
    Top,
    add,
    convolution,
    layers,
    new_layer,
    relu,
    weight_and_bias,
)
from caffe_dcn.networks.trunks.trunk import Trunk
from caffe_dcn.networks.trunks.vgg import Vgg16
from caffe_dcn.runtime._kernels import aligned_side
from caffe_dcn.runtime.pycaffe import Message, caffe

STRIDE = 8

# For each smaller copy of the network: the Interp of its input, and that of its scores.
_SCALES = {
    "_res075": ({"shrink_factor": 4, "zoom_factor": 3}, {"shrink_factor": 3, "zoom_factor": 4}),
    "_res05": ({"shrink_factor": 2}, {"zoom_factor": 2}),
}


class _SharedCopy:
    """Stands in for a NetSpec: layers get a suffix, and share weights with their namesakes."""

    def __init__(self, net: NetSpec, suffix: str) -> None:
        self._net, self._suffix = net, suffix

    def __setitem__(self, name: str, top: Top) -> None:
        settings = top.fn.params
        if top.fn.type_name.endswith("Convolution") or "param" in settings:
            specs = settings.get("param", [{}] * (1 + settings.get("bias_term", True)))
            settings["param"] = [spec | {"name": f"{name}_{i}"} for i, spec in enumerate(specs)]
        self._net[name + self._suffix] = top


@dataclass(frozen=True)
class DeepLabV2:
    """Scores line up with the input if its sides are one more than a multiple of `align`."""

    trunk: Trunk
    classes: int
    rates: tuple[int, ...]
    multi_scale: bool = False
    head_lr_mult: float = 10

    @property
    def align(self) -> int:
        return 4 * STRIDE if self.multi_scale else STRIDE

    def train_net(self, data: dict[str, Any]) -> Message:
        net = caffe.NetSpec()
        net[INPUT], net.label = layers.ImageSampleData(ntop=2, align=self.align, **data)
        fused, by_scale = self._scores(net)
        net.label_shrink = layers.Interp(net.label, shrink_factor=STRIDE)
        losses = {"loss": (fused, net.label_shrink)}
        if by_scale:
            net.label_shrink16 = layers.Interp(net.label, shrink_factor=2 * STRIDE)
            losses["loss_res1"] = by_scale[""], net.label_shrink
            losses["loss_res075"] = by_scale["_res075_interp"], net.label_shrink
            losses["loss_res05"] = by_scale["_res05"], net.label_shrink16
        for name, bottoms in losses.items():
            net[name] = layers.SoftmaxWithLoss(*bottoms, loss_param={"ignore_label": IGNORED})
        return net.to_proto()

    def deploy_net(self, height: int, width: int) -> Message:
        net = caffe.NetSpec()
        size = [aligned_side(side, self.align) for side in (height, width)]
        net[INPUT] = layers.Input(shape={"dim": [1, 3, *size]})
        enlarged = layers.Interp(self._scores(net)[0], zoom_factor=STRIDE)
        net["fc8_interp" if isinstance(self.trunk, Vgg16) else "fc1_interp"] = enlarged
        net[PROBABILITIES] = layers.Softmax(enlarged)
        return net.to_proto()

    def _scores(self, net: NetSpec) -> tuple[Top, dict[str, Top]]:
        """The final scores, and those of each scale by suffix."""
        if not self.multi_scale:
            return self._one_scale(net, net[INPUT]), {}
        scores = {"": self._one_scale(_SharedCopy(net, ""), net[INPUT])}
        for suffix, (shrinking, enlarging) in _SCALES.items():
            data = add(net, INPUT + suffix, layers.Interp(net[INPUT], **shrinking))
            scores[suffix] = self._one_scale(_SharedCopy(net, suffix), data)
            enlarged = layers.Interp(scores[suffix], **enlarging)
            scores[f"{suffix}_interp"] = add(net, f"scores{suffix}_interp", enlarged)
        same_size = scores[""], *(scores[f"{suffix}_interp"] for suffix in _SCALES)
        net.fc_fusion = layers.Eltwise(*same_size, operation=caffe.params.Eltwise.MAX)
        return net.fc_fusion, scores

    def _one_scale(self, net: NetSpec, data: Top) -> Top:
        features = self.trunk.add_to(net, data)[5]
        classifier = new_layer(self.classes, self.head_lr_mult)
        is_vgg = isinstance(self.trunk, Vgg16)
        branches = []
        for index, rate in enumerate(self.rates):
            atrous: dict[str, Any] = {"kernel_size": 3, "pad": rate, "dilation": rate}
            if is_vgg:
                suffix = f"_{index + 1}" if len(self.rates) > 1 else ""
                top = _hidden_layer(net, f"6{suffix}", features, **atrous)
                top = _hidden_layer(net, f"7{suffix}", top, kernel_size=1)
                top = convolution(net, f"fc8_voc12{suffix}", top, kernel_size=1, **classifier)
            else:
                top = convolution(net, f"fc1_voc12_c{index}", features, **atrous, **classifier)
            branches.append(top)
        if len(branches) == 1:
            return branches[0]
        return add(net, "fc8_voc12" if is_vgg else "fc1_voc12", layers.Eltwise(*branches))


def _hidden_layer(net: NetSpec, number: str, bottom: Top, **window: Any) -> Top:
    top = convolution(
        net, f"fc{number}", bottom, num_output=1024, param=weight_and_bias(), **window
    )
    top = relu(net, f"relu{number}", top)
    return add(net, f"drop{number}", layers.Dropout(top, dropout_ratio=0.5, in_place=True))
