"""The default recipe: one image a step, with sizes and a schedule that follow from the data."""

import math
from dataclasses import replace
from statistics import median_low

import numpy as np

from caffe_dcn.datasets.survey import Survey
from caffe_dcn.networks.blocks import USUAL_OFFSETS
from caffe_dcn.networks.heads.detectors import Sampling
from caffe_dcn.networks.heads.region_heads import POOLING_OFFSETS
from caffe_dcn.networks.heads.rpn import STRIDE, Anchors
from caffe_dcn.networks.trunks.names import VGG
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.recipe import Recipe
from caffe_dcn.runtime._kernels import scaled_size

_SHORT_SIDES = (64, 600)  # the least and the most that images are scaled to by default
_MAX_ASPECT_RATIO = 4
_EPOCHS, _MIN_ITERATIONS = 12, 1500
_UNHURRIED_EPOCHS = 4


def fitted_recipe(options: NewOptions, survey: Survey) -> Recipe:
    least, most = _SHORT_SIDES
    short_side = options.short_side or min(max(median_low(map(min, survey.sizes)), least), most)
    scaling = short_side, _MAX_ASPECT_RATIO * short_side
    by_aspect_ratio = sorted(survey.sizes, key=lambda size: size[1] / size[0])
    height, width = scaled_size(*by_aspect_ratio[len(survey.sizes) // 2], *scaling)
    iterations = options.iterations or max(_MIN_ITERATIONS, _EPOCHS * len(survey.sizes))
    # Large steps teach offsets to follow objects, but over many epochs they mostly fit the noise.
    haste = _UNHURRIED_EPOCHS / min(max(iterations / len(survey.sizes), 1), _UNHURRIED_EPOCHS)

    recipe = Recipe(
        *scaling,
        (height, width),
        augmentation={
            "min_scale": 0.77,
            "max_scale": 1.3,
            "crop_height": height,
            "crop_width": width,
        },
        schedule={
            "max_iter": iterations,
            "base_lr": 1e-3 if options.backbone == VGG else 3e-3,  # VGG has no BatchNorm
            "warmup_iter": min(100, iterations // 10),
            "lr_policy": "poly",
            "power": 0.9,
            "clip_gradients": 5,  # one image a step makes for the odd wild gradient
        },
        head_lr_mult=options.kind.head_lr_mult,
        offsets=USUAL_OFFSETS.faster(haste),
        pooling_offsets=POOLING_OFFSETS.faster(math.sqrt(haste)),
    )
    if not options.detects:
        return recipe
    return replace(
        recipe,
        augmentation={"min_scale": 0.7, "max_scale": 1.15},
        # A few boxes an image are too little to reshape the trunk by: it must move slowly, or it
        # forgets what ImageNet taught it before the head has learnt to read that.
        schedule=recipe.schedule | {"base_lr": 5e-4},
        # A vote averages 49 maps, each of which gets a 49th of the gradient.
        score_map_lr_mult=200,
        anchors=_anchors(survey, scaling),
        sampling=Sampling(anchors_inside_only=False, proposals=1000),
    )


def _anchors(survey: Survey, scaling: tuple[int, int]) -> Anchors:
    """Powers of two that span nine tenths of the objects' sizes, and of their shapes."""
    scales = [scaled_size(*size, *scaling)[0] / size[0] for size, _, _ in survey.objects]
    heights, widths = np.maximum(np.array([box for _, *box in survey.objects]).T * scales, 1)

    def octaves(values: np.ndarray, least: int, most: int) -> tuple[int, int]:
        low, high = np.clip(np.percentile(np.log2(values), (5, 95)).round(), least, most)
        return int(low), int(high)

    # An anchor smaller than the stride would fall between objects.
    smallest, largest = octaves(np.sqrt(heights * widths), int(math.log2(STRIDE)), 12)
    flattest, tallest = octaves(heights / widths, -3, 3)
    return Anchors(
        tuple(2**n for n in range(smallest, largest + 1)),
        tuple(2.0**n for n in range(min(flattest, -1), max(tallest, 1) + 1)),
    )
