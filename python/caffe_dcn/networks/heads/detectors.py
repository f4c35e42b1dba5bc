"""The DCN paper's detectors: a trunk, then an RPN, a region head, or both."""

from dataclasses import dataclass, field
from typing import Any

from caffe_dcn.networks.blocks import INPUT, NetSpec, Top, convolution, layers, new_layer, relu
from caffe_dcn.networks.heads.region_heads import RegionHead
from caffe_dcn.networks.heads.rpn import IMAGE_INFO, ROIS, Anchors, Rpn, box_loss, class_loss
from caffe_dcn.networks.trunks.trunk import Trunk
from caffe_dcn.runtime.pycaffe import Message, caffe

CLASS_PROBABILITIES, BOXES = "cls_prob", "boxes"

_TEST_PROPOSALS = 300
_LEARNED_ROIS = 128
DELTA_DEVIATIONS = [0.1, 0.1, 0.2, 0.2]


@dataclass(frozen=True)
class Sampling:
    """What a training step learns from."""

    anchors_inside_only: bool = True
    proposals: int = 300
    hard_examples: bool = False  # the hardest of all proposals, instead of a random draw
    least_background_iou: float = 0


@dataclass(frozen=True)
class DetectorNet:
    """Without a head, the RPN is the detector. With `fixed_proposals`, there is no RPN."""

    trunk: Trunk
    classes: int
    head: RegionHead | None = None
    anchors: Anchors = field(default_factory=Anchors)
    class_agnostic: bool = False  # an RPN that only proposes
    fixed_proposals: bool = False
    rpn_lr_mult: float = 1
    sampling: Sampling = field(default_factory=Sampling)

    align = 1

    def train_net(self, data: dict[str, Any]) -> Message:
        net = caffe.NetSpec()
        names = [INPUT, IMAGE_INFO, "gt_boxes", "proposals"][: 3 + self.fixed_proposals]
        for name, top in zip(names, layers.ImageSampleData(ntop=len(names), **data), strict=True):
            net[name] = top
        if rpn := self._add_maps(net):
            rpn.add_losses(net.gt_boxes, self.sampling.anchors_inside_only)
        if self.head:
            if rpn:
                net.proposals = rpn.propose(self.sampling.proposals)
            self._add_region_losses(net, self.head, net.proposals)
        return net.to_proto()

    def deploy_net(self, height: int, width: int) -> Message:
        net = caffe.NetSpec()
        net[INPUT] = layers.Input(shape={"dim": [1, 3, height, width]})
        net[IMAGE_INFO] = layers.Input(shape={"dim": [1, 3]})
        rpn = self._add_maps(net)
        if rpn and not self.head:
            net[ROIS], net.scores, net[CLASS_PROBABILITIES] = rpn.propose(_TEST_PROPOSALS, ntop=3)
        if self.head:
            # After all the maps, so that other regions can be scored from here on alone.
            net[ROIS] = rpn.propose(_TEST_PROPOSALS) if rpn else layers.Input(shape={"dim": [1, 5]})
            self.head.add_regions(net, net[ROIS])
            net[CLASS_PROBABILITIES] = layers.Softmax(net.cls_score)
            net[BOXES] = layers.DecodeBoxes(
                net[ROIS], net.bbox_pred, net[IMAGE_INFO], std=DELTA_DEVIATIONS
            )
        return net.to_proto()

    def _add_maps(self, net: NetSpec) -> Rpn | None:
        stages = self.trunk.add_to(net, net[INPUT], stages=4 if self.class_agnostic else 5)
        if self.head:
            self.head.add_maps(net, stages[5])
        if self.fixed_proposals:
            return None
        if self.head or self.class_agnostic:
            return Rpn(net, stages[4], self.anchors, 2, self.rpn_lr_mult)
        reduction = new_layer(1024, self.rpn_lr_mult)
        top = convolution(net, "conv_new_1", stages[5], kernel_size=1, **reduction)
        features = relu(net, "conv_new_1_relu", top)
        return Rpn(net, features, self.anchors, self.classes, self.rpn_lr_mult)

    def _add_region_losses(self, net: NetSpec, head: RegionHead, proposals: Top) -> None:
        mining = self.sampling.hard_examples
        net[ROIS], net.labels, net.bbox_targets, net.bbox_weights = layers.ProposalTarget(
            proposals,
            net.gt_boxes,
            ntop=4,
            propagate_down=[False] * 2,
            num_classes=self.classes,
            batch_size=0 if mining else _LEARNED_ROIS,
            bg_thresh_lo=self.sampling.least_background_iou,
            class_agnostic=head.shares_regression,
            std=DELTA_DEVIATIONS,
        )
        head.add_regions(net, net[ROIS])
        labels, weights = net.labels, net.bbox_weights
        if mining:
            labels, weights = net.labels_ohem, net.bbox_weights_ohem = layers.BoxAnnotatorOHEM(
                *(net.cls_score, net.bbox_pred, labels, net.bbox_targets, weights),
                ntop=2,
                propagate_down=[False] * 5,
                box_annotator_ohem_param={"roi_per_img": _LEARNED_ROIS},
            )
        net.loss_cls = class_loss(net.cls_score, labels)
        net.loss_bbox = box_loss(net.bbox_pred, net.bbox_targets, weights, 1, _LEARNED_ROIS)
