"""The region proposal network, with two classes or with all of them."""

from dataclasses import dataclass
from typing import Any

from caffe_dcn.networks.blocks import NetSpec, Top, add, convolution, layers, new_layer, relu
from caffe_dcn.runtime._kernels import USUAL_RATIOS, USUAL_SCALES

STRIDE = 16
IMAGE_INFO, ROIS = "im_info", "rois"

_LABELLED_ANCHORS = 256


@dataclass(frozen=True)
class Anchors:
    sizes: tuple[float, ...] = tuple(STRIDE * it for it in USUAL_SCALES)  # in the input's pixels
    ratios: tuple[float, ...] = USUAL_RATIOS  # height over width

    def __len__(self) -> int:
        return len(self.sizes) * len(self.ratios)

    def settings(self) -> dict[str, Any]:
        return {"ratio": list(self.ratios), "scale": [size / STRIDE for size in self.sizes]}


class Rpn:
    """Adds the convolutions; its methods add what training or prediction needs of them."""

    def __init__(
        self, net: NetSpec, features: Top, anchors: Anchors, classes: int, lr_mult: float
    ) -> None:
        self._net, self._anchors, self._classes = net, anchors, classes

        def conv(name: str, bottom: Top, outputs: int, **window: Any) -> Top:
            return convolution(net, name, bottom, **window, **new_layer(outputs, lr_mult))

        hidden = relu(net, "rpn_relu", conv("rpn_conv_3x3", features, 512, kernel_size=3, pad=1))
        conv("rpn_cls_score", hidden, classes * len(anchors), kernel_size=1)
        conv("rpn_bbox_pred", hidden, 4 * len(anchors), kernel_size=1)
        net.rpn_cls_score_reshape = self._with_channels(net.rpn_cls_score, classes)

    def add_losses(self, gt_boxes: Top, inside_only: bool) -> None:
        net = self._net
        net.rpn_labels, net.rpn_bbox_targets, net.rpn_bbox_weights = layers.AnchorTarget(
            net.rpn_cls_score,
            gt_boxes,
            net[IMAGE_INFO],
            ntop=3,
            propagate_down=[False] * 3,
            batch_size=_LABELLED_ANCHORS,
            inside_only=inside_only,
            class_aware=self._classes > 2,
            **self._anchors.settings(),
        )
        net.rpn_loss_cls = class_loss(net.rpn_cls_score_reshape, net.rpn_labels)
        net.rpn_loss_bbox = box_loss(
            net.rpn_bbox_pred, net.rpn_bbox_targets, net.rpn_bbox_weights, 3, _LABELLED_ANCHORS
        )

    def propose(self, count: int, ntop: int = 1) -> Top:
        net = self._net
        by_class = add(net, "rpn_softmax", layers.Softmax(net.rpn_cls_score_reshape))
        net.rpn_cls_prob = self._with_channels(by_class, self._classes * len(self._anchors))
        return layers.Proposal(
            net.rpn_cls_prob,
            net.rpn_bbox_pred,
            net[IMAGE_INFO],
            ntop=ntop,
            min_size=0,
            post_nms_topn=count,
            **self._anchors.settings(),
        )

    @staticmethod
    def _with_channels(bottom: Top, channels: int) -> Top:
        return layers.Reshape(bottom, shape={"dim": [0, channels, -1, 0]})


def class_loss(scores: Top, labels: Top) -> Top:
    return layers.SoftmaxWithLoss(
        scores, labels, propagate_down=[True, False], loss_param={"ignore_label": -1}
    )


def box_loss(deltas: Top, targets: Top, weights: Top, sigma: float, normalizer: int) -> Top:
    return layers.SmoothL1Loss(
        deltas,
        targets,
        weights,
        propagate_down=[True, False, False],
        sigma=sigma,
        normalizer=normalizer,
    )
