"""The folders of the zoo, and how each is made."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from caffe_dcn.networks.trunks.names import ALIGNED_INCEPTION, VGG
from caffe_dcn.networks.trunks.resnet import Form
from caffe_dcn.recipes.blueprint import Blueprint, make_trunk
from caffe_dcn.recipes.models import ATROUS_RATES, MODELS, detects
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runtime.pycaffe import Message, write_prototxt
from caffe_dcn.zoo.classifiers import AlignedInceptionClassifier, LeNet

_CLASSES = {"voc": 21, "cityscapes": 19, "coco": 81}
_DETECTION_SPLITS = {"voc": "2007_trainval+2012_trainval", "coco": "train+val"}


def _rows() -> Iterator[tuple[str, NewOptions]]:
    """Each model's part of its folder's name, and what `caffe-dcn new` makes it from."""
    for data in ("voc", "cityscapes"):
        yield "", NewOptions("deeplab", backbone="resnet101", paper=data)
    for model in filter(detects, MODELS):
        for data, split in _DETECTION_SPLITS.items():
            options = NewOptions(model, backbone="resnet101", paper=data, train_split=split)
            yield "", options
            if data == "coco" and model != "rpn":
                yield "", replace(options, backbone=ALIGNED_INCEPTION)
    v2 = NewOptions("deeplab-v2", backbone="resnet101", paper="voc")
    for head in ATROUS_RATES:
        yield f"-{head}", replace(v2, backbone=VGG, head=head)
    yield "-aspp-l", v2
    for head in ("largefov", "aspp-l"):
        yield f"-msc-{head}", replace(v2, head=head, multi_scale=True)


def models() -> Iterator[tuple[str, dict[str, Message]]]:
    """The prototxts of each folder, by file name."""
    for plain, ending in ((False, ""), (True, "-plain")):
        for variant, row in _rows():
            options = replace(row, plain=plain)
            form = Form.TORCHVISION if options.backbone == VGG else Form.MSRA
            trunk, classes = make_trunk(options, form), _CLASSES[options.paper or ""]
            blueprint = Blueprint(options, paper_recipe(options), trunk, form, classes)
            name = f"{options.model}/{options.backbone}{variant}-{options.paper}{ending}"
            yield name, blueprint.prototxts()
        yield f"classifier/lenet-mnist{ending}", LeNet(deformable=not plain).prototxts()
    yield f"classifier/{ALIGNED_INCEPTION}-imagenet", AlignedInceptionClassifier().prototxts()


def write_zoo(root: Path) -> None:
    for folder, prototxts in models():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name, message in prototxts.items():
            write_prototxt(message, root / folder / name)
