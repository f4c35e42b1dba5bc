"""From options and a recipe to the three prototxts, for run folders and for the zoo alike."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from caffe_dcn.networks.trunks.aligned_inception import AlignedInception
from caffe_dcn.networks.trunks.names import ALIGNED_INCEPTION, VGG
from caffe_dcn.networks.trunks.pretrained import MEAN_BGR
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.networks.trunks.trunk import Trunk
from caffe_dcn.networks.trunks.vgg import Vgg16
from caffe_dcn.recipes.models import Network
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.recipe import Recipe
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.pycaffe import Message, caffe_pb2, write_prototxt


def make_trunk(options: NewOptions, form: Form = Form.MSRA, stem_bias: bool = False) -> Trunk:
    settings: dict[str, Any] = {
        "output_stride": options.kind.output_stride,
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
        "train_net": run_files.TRAIN_NET,
        "weights": [run_files.INITIAL_WEIGHTS],
        "momentum": 0.9,
        "weight_decay": 5e-4,
        "random_seed": seed,
        "display": 10,
        "average_loss": 20,
        "snapshot": min(5000, 500 * math.ceil(schedule["max_iter"] / 5000)),
        "snapshot_prefix": run_files.SNAPSHOT_PREFIX,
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
        network = self.network()
        return {
            run_files.TRAIN_NET: network.train_net(self._data()),
            run_files.DEPLOY_NET: network.deploy_net(*self.recipe.input_size),
            run_files.SOLVER: make_solver(self.recipe.schedule, self.options.seed),
        }

    @property
    def mean_bgr(self) -> tuple[float, float, float]:
        own = self.options.kind.msra_mean_bgr if self.form is Form.MSRA else None
        return own or MEAN_BGR[self.form]

    @property
    def fitted_trunk(self) -> Trunk:
        recipe = self.recipe
        return replace(self.trunk, frozen_stem=recipe.frozen_stem, offset_rate=recipe.offsets.rate)

    def network(self) -> Network:
        return self.options.kind.build(self)

    def scaling(self) -> dict[str, Any]:
        """The fields of the run's Preprocessing."""
        sides = {"short_side": self.recipe.short_side, "max_long_side": self.recipe.max_long_side}
        return {"mean_bgr": self.mean_bgr, **sides, "align": self.network().align}

    def _data(self) -> dict[str, Any]:
        return {
            "source": run_files.lmdb_name(self.options.train_split),
            "mean_value": list(self.mean_bgr),
            "short_side": self.recipe.short_side,
            "max_long_side": self.recipe.max_long_side,
            **self.recipe.augmentation,
            "mirror": self.options.mirror,
            "seed": self.options.seed,
        }
