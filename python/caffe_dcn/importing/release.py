"""The checkpoints of the authors' MXNet release. Their arrays say which network they are of."""

from dataclasses import replace
from pathlib import Path

from caffe_dcn.importing.imported import Imported
from caffe_dcn.networks.trunks.pretrained import backbone_of, deformable_settings
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.recipes.blueprint import Blueprint
from caffe_dcn.recipes.models import detects
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.weights.caffemodel import Weights
from caffe_dcn.weights.mxnet import caffe_weights, read_params

# By a layer that it alone has: the model, the layer that scores its classes, and how often each.
_HEADS = {
    "score": ("deeplab", "score", 1),
    "rfcn_cls": ("rfcn", "rfcn_cls", 7**2),
    "fc_new_1": ("faster-rcnn", "cls_score", 1),
}
_POOLING_OFFSETS = {"rfcn_cls_offset_t", "offset"}
_CITYSCAPES_CLASSES, _COCO_ANCHORS = 19, 12


def import_checkpoint(path: Path) -> Imported:
    weights = caffe_weights(read_params(path), path)
    if any(name.startswith("fpn") for name in weights):
        raise DcnError(f"{path} is a feature pyramid network, which is not supported")
    if not (head := next((it for layer, it in _HEADS.items() if layer in weights), None)):
        heading = f"{path} has no head of DeepLab, R-FCN or Faster R-CNN (a trunk goes to new"
        raise DcnError.listing(f"{heading} --weights). Its layers are", weights)

    trunk = ResNet(
        backbone_of(weights),
        Form.MSRA,
        stem_bias=len(weights.get("conv1", ())) == 2,
        deformable_layers=sum(name.endswith("branch2b_offset") for name in weights),
        border="ORIGINAL_2017",
        **deformable_settings(weights),
    )
    model, classifier, repeats = head
    classes = _outputs(weights, classifier) // repeats
    if detects(model):
        dataset = "coco" if _outputs(weights, "rpn_cls_score") == 2 * _COCO_ANCHORS else "voc"
        options = NewOptions(
            model, paper=dataset, plain_pooling=_POOLING_OFFSETS.isdisjoint(weights)
        )
    else:
        dataset = "cityscapes" if classes == _CITYSCAPES_CLASSES else "voc"
        options, trunk = NewOptions(model, paper=dataset), replace(trunk, offset_dilation=1)
    blueprint = Blueprint(options, paper_recipe(options), trunk, Form.MSRA, classes)

    deploy = blueprint.network().deploy_net(*blueprint.recipe.input_size)
    for layer in deploy.layer:
        layer.ClearField("decode_boxes_param")  # the regressor has the normalisation folded in
    preprocessing = Preprocessing(**blueprint.scaling())
    notes = [f"Took the image size and any anchors from the authors' settings for {dataset}."]
    return Imported(model, preprocessing, {run_files.DEPLOY_NET: deploy}, weights, notes=notes)


def _outputs(weights: Weights, layer: str) -> int:
    return len(weights[layer][0]) if layer in weights else 2  # it is listed as missing later
