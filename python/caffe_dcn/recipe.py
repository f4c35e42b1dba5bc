"""How a new run trains: sizes that follow from its data, augmentation, and the solver."""

import math
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from caffe_dcn import run
from caffe_dcn.options import NewOptions
from caffe_dcn.preprocessing import Preprocessing
from caffe_dcn.pycaffe import Message, caffe_pb2

HEAD_LR_MULT = 3  # new layers have further to go than pretrained ones

_SHORT_SIDES = (64, 600)  # the least and the most that images are scaled to by default
_MAX_ASPECT_RATIO = 4
_SCALE_JITTER = 1.3
_EPOCHS, _MIN_ITERATIONS = 12, 1500


@dataclass(frozen=True)
class Recipe:
    options: NewOptions
    sizes: list[tuple[int, int]]  # of the training images
    mean_bgr: tuple[float, float, float]

    def preprocessing(self) -> Preprocessing:
        least, most = _SHORT_SIDES
        usual = median_low(map(min, self.sizes))
        short_side = self.options.short_side or min(max(usual, least), most)
        return Preprocessing(self.mean_bgr, short_side, _MAX_ASPECT_RATIO * short_side)

    def input_size(self) -> tuple[int, int]:
        """The scaled size of the image with the median aspect ratio."""
        by_aspect_ratio = sorted(self.sizes, key=lambda size: size[1] / size[0])
        return self.preprocessing().scaled_size(*by_aspect_ratio[len(self.sizes) // 2])

    def data_param(self) -> dict[str, Any]:
        preprocessing = self.preprocessing()
        height, width = self.input_size()
        return {
            "source": run.lmdb_name(self.options.train_split),
            "mean_value": list(self.mean_bgr),
            "short_side": preprocessing.short_side,
            "max_long_side": preprocessing.max_long_side,
            "min_scale": round(1 / _SCALE_JITTER, 2),
            "max_scale": _SCALE_JITTER,
            "crop_height": height,
            "crop_width": width,
            "mirror": self.options.mirror,
            "seed": self.options.seed,
        }

    def solver(self) -> Message:
        iterations = self.options.iterations or max(_MIN_ITERATIONS, _EPOCHS * len(self.sizes))
        return caffe_pb2.SolverParameter(
            type="FineTune",
            relative_to_solver=True,
            train_net=run.TRAIN_NET,
            weights=[run.INITIAL_WEIGHTS],
            max_iter=iterations,
            base_lr=3e-3,
            warmup_iter=min(100, iterations // 10),
            lr_policy="poly",
            power=0.9,
            momentum=0.9,
            weight_decay=5e-4,
            clip_gradients=5,  # one image a step makes for the odd wild gradient
            random_seed=self.options.seed,
            display=10,
            average_loss=20,
            snapshot=min(5000, 500 * math.ceil(iterations / 5000)),
            snapshot_prefix=run.SNAPSHOT_PREFIX,
        )
