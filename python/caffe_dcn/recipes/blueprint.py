"""From options and a recipe to the three prototxts, for run folders and for the zoo alike."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from caffe_dcn.networks.heads.deeplab import DeepLab
from caffe_dcn.networks.heads.deeplab_v2 import STRIDE, DeepLabV2
from caffe_dcn.networks.heads.detectors import DetectorNet
from caffe_dcn.networks.heads.region_heads import FasterRcnnHead, RegionHead, RfcnHead
from caffe_dcn.networks.trunks.aligned_inception import AlignedInception
from caffe_dcn.networks.trunks.pretrained import MEAN_BGR
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.networks.trunks.trunk import Trunk
from caffe_dcn.networks.trunks.vgg import Vgg16
from caffe_dcn.recipes.options import ALIGNED_INCEPTION, ATROUS_RATES, VGG, NewOptions
from caffe_dcn.recipes.recipe import Recipe
from caffe_dcn.runs import run
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2, write_prototxt

DEEPLAB_V2_MEAN_BGR = (104.008, 116.669, 122.675)


def make_trunk(options: NewOptions, form: Form = Form.MSRA, stem_bias: bool = False) -> Trunk:
    settings: dict[str, Any] = {
        "output_stride": STRIDE if options.model == "deeplab-v2" else 16,
        "dilation": options.dilation,
        "deformable_layers": 0 if options.plain else options.deformable_layers,
        # As in the authors' release.
        "deformable_group": options.deformable_group or (4 if options.detects else 1),
    }
    if options.backbone == VGG:
        return Vgg16(**settings)
    if options.backbone == ALIGNED_INCEPTION:
        return AlignedInception(**settings)
    return ResNet(options.backbone, form, stem_bias, **settings)


def make_solver(schedule: dict[str, Any], seed: int) -> Message:
    usual = {
        "type": "FineTune",
        "relative_to_solver": True,
        "train_net": run.TRAIN_NET,
        "weights": [run.INITIAL_WEIGHTS],
        "momentum": 0.9,
        "weight_decay": 5e-4,
        "random_seed": seed,
        "display": 10,
        "average_loss": 20,
        "snapshot": min(5000, 500 * math.ceil(schedule["max_iter"] / 5000)),
        "snapshot_prefix": run.SNAPSHOT_PREFIX,
    }
    return caffe_pb2.SolverParameter(**usual | schedule)


@dataclass(frozen=True)
class Blueprint:
    options: NewOptions
    recipe: Recipe
    trunk: Trunk
    form: Form  # of the pretrained weights, which fixes the mean colour
    classes: int

    def write(self, folder: Path) -> dict[str, Message]:
        """Returns the prototxts that it wrote."""
        prototxts = self.prototxts()
        for name, message in prototxts.items():
            write_prototxt(message, folder / name)
        return prototxts

    def prototxts(self) -> dict[str, Message]:
        network = self._network()
        return {
            run.TRAIN_NET: network.train_net(self._data()),
            run.DEPLOY_NET: network.deploy_net(*self.recipe.input_size),
            run.SOLVER: make_solver(self.recipe.schedule, self.options.seed),
        }

    def preprocessing(self) -> Preprocessing:
        mean = MEAN_BGR[self.form]
        if self.form is Form.MSRA and self.options.model == "deeplab-v2":
            mean = DEEPLAB_V2_MEAN_BGR
        recipe = self.recipe
        return Preprocessing(mean, recipe.short_side, recipe.max_long_side, self._network().align)

    def _network(self) -> DeepLab | DeepLabV2 | DetectorNet:
        options, recipe, lr_mult = self.options, self.recipe, self.recipe.head_lr_mult
        trunk = replace(self.trunk, frozen_stem=recipe.frozen_stem, offset_rate=recipe.offsets.rate)
        if options.model == "deeplab":
            return DeepLab(trunk, self.classes, lr_mult)
        if options.model == "deeplab-v2":
            rates = ATROUS_RATES[options.head]
            return DeepLabV2(trunk, self.classes, rates, options.multi_scale, lr_mult)

        deformable = not (options.plain or options.plain_pooling)
        heads: dict[str, RegionHead] = {
            "faster-rcnn": FasterRcnnHead(
                self.classes, deformable, lr_mult, recipe.pooling_offsets
            ),
            "rfcn": RfcnHead(
                self.classes, deformable, lr_mult, recipe.pooling_offsets, recipe.score_map_lr_mult
            ),
        }
        return DetectorNet(
            trunk,
            self.classes,
            heads.get(options.model),
            replace(recipe.anchors, sizes=tuple(options.anchor_sizes or recipe.anchors.sizes)),
            class_agnostic=options.class_agnostic,
            fixed_proposals=options.proposals is not None,
            rpn_lr_mult=lr_mult,
            sampling=recipe.sampling,
        )

    def _data(self) -> dict[str, Any]:
        return {
            "source": run.lmdb_name(self.options.train_split),
            "mean_value": list(self.preprocessing().mean_bgr),
            "short_side": self.recipe.short_side,
            "max_long_side": self.recipe.max_long_side,
            **self.recipe.augmentation,
            "mirror": self.options.mirror,
            "seed": self.options.seed,
        }
