"""The papers' recipes. Caffe averages over iter_size as it does over GPUs, so the rates hold."""

from dataclasses import replace

from caffe_dcn.networks.blocks import PUBLISHED_OFFSETS
from caffe_dcn.networks.heads.detectors import Sampling
from caffe_dcn.networks.heads.rpn import Anchors
from caffe_dcn.networks.trunks.names import VGG
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.recipe import Recipe
from caffe_dcn.runtime.errors import DcnError

# By task and dataset: the short side, the limit of the long one, a usual input and the iterations.
_DCN = {
    ("segment", "voc"): (360, 600, (360, 480), 30_000),
    ("segment", "cityscapes"): (1024, 2048, (1024, 2048), 45_000),
    ("detect", "voc"): (600, 1000, (600, 1000), 30_000),
    ("detect", "coco"): (600, 1000, (600, 1000), 240_000),
}
_GPUS = 8


def paper_recipe(options: NewOptions) -> Recipe:
    key = "detect" if options.detects else "segment", options.paper or ""
    is_v2 = options.kind.paper == "deeplab-v2"
    if key not in _DCN or (is_v2 and options.paper != "voc"):
        raise DcnError(f"there is no published recipe for {options.model} on {options.paper}")
    recipe = _deeplab_v2(options) if is_v2 else _dcn(options, key)
    recipe = replace(recipe, offsets=PUBLISHED_OFFSETS, pooling_offsets=PUBLISHED_OFFSETS)
    if options.short_side:
        long_side = options.short_side * (recipe.max_long_side or 4) // (recipe.short_side or 1)
        recipe = replace(recipe, short_side=options.short_side, max_long_side=long_side)
    return recipe


def _dcn(options: NewOptions, key: tuple[str, str]) -> Recipe:
    short_side, max_long_side, input_size, iterations = _DCN[key]
    iterations = options.iterations or iterations
    mines = options.kind.mines_hard_examples
    return Recipe(
        short_side,
        max_long_side,
        input_size,
        {"crop_height": 768, "crop_width": 1024} if options.paper == "cityscapes" else {},
        {
            "max_iter": iterations,
            "iter_size": _GPUS,
            "share_iter_size": True,
            "base_lr": 1e-3,
            "lr_policy": "multistep",
            "stepvalue": [2 * iterations // 3],
            "gamma": 0.1,
        },
        anchors=Anchors((64, 128, 256, 512)) if options.paper == "coco" else Anchors(),
        sampling=Sampling(hard_examples=mines, least_background_iou=0 if mines else 0.1),
    )


def _deeplab_v2(options: NewOptions) -> Recipe:
    is_vgg = options.backbone == VGG
    sampling = {"batch_size": 10} if is_vgg else {"scale_factors": [0.5, 0.75, 1, 1.25, 1.5]}
    return Recipe(
        0,
        0,
        (513, 513),
        {"crop_height": 321, "crop_width": 321, **sampling},
        {
            "max_iter": options.iterations or 20_000,
            "iter_size": 1 if is_vgg else 10,
            "share_iter_size": True,
            "base_lr": 1e-3 if is_vgg else 2.5e-4,
            "lr_policy": "poly",
            "power": 0.9,
        },
        head_lr_mult=10,
        frozen_stem=False,
    )
