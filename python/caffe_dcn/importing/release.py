"""The checkpoints of the authors' MXNet release. Their arrays say which network they are of."""

from dataclasses import replace
from pathlib import Path

from caffe_dcn.importing.imported import Imported
from caffe_dcn.networks.heads.deeplab import DeepLab
from caffe_dcn.networks.heads.detectors import DetectorNet
from caffe_dcn.networks.heads.region_heads import FasterRcnnHead, RegionHead, RfcnHead
from caffe_dcn.networks.heads.rpn import Anchors
from caffe_dcn.networks.trunks.pretrained import MEAN_BGR, backbone_of, deformable_settings
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runs import run
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.weights.caffemodel import Weights
from caffe_dcn.weights.mxnet import caffe_weights, read_params

_MODEL_OF_LAYER = {"score": "deeplab", "rfcn_cls": "rfcn", "fc_new_1": "faster-rcnn"}
_CITYSCAPES_CLASSES, _COCO_ANCHORS = 19, 12


def import_checkpoint(path: Path) -> Imported:
    weights = caffe_weights(read_params(path), path)
    if any(name.startswith("fpn") for name in weights):
        raise DcnError(f"{path} is a feature pyramid network, which is not supported")
    model = next((it for layer, it in _MODEL_OF_LAYER.items() if layer in weights), None)
    if not model:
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
    network: DeepLab | DetectorNet
    if model == "deeplab":
        network = DeepLab(replace(trunk, offset_dilation=1), _outputs(weights, "score"))
        dataset = "cityscapes" if network.classes == _CITYSCAPES_CLASSES else "voc"
    else:
        dataset = "coco" if _outputs(weights, "rpn_cls_score") == 2 * _COCO_ANCHORS else "voc"
    recipe = paper_recipe(NewOptions(model, paper=dataset))
    if model != "deeplab":
        network = _detector(model, trunk, weights, recipe.anchors)

    deploy = network.deploy_net(*recipe.input_size)
    for layer in deploy.layer:
        layer.ClearField("decode_boxes_param")  # the regressor has the normalisation folded in
    preprocessing = Preprocessing(MEAN_BGR[Form.MSRA], recipe.short_side, recipe.max_long_side)
    notes = [f"Took the image size and any anchors from the authors' settings for {dataset}."]
    return Imported(model, preprocessing, {run.DEPLOY_NET: deploy}, weights, notes=notes)


def _outputs(weights: Weights, layer: str) -> int:
    return len(weights[layer][0]) if layer in weights else 2  # it is listed as missing later


def _detector(model: str, trunk: ResNet, weights: Weights, anchors: Anchors) -> DetectorNet:
    head: RegionHead
    if model == "rfcn":
        head = RfcnHead(_outputs(weights, "rfcn_cls") // 7**2, "rfcn_cls_offset_t" in weights)
    else:
        head = FasterRcnnHead(_outputs(weights, "cls_score"), "offset" in weights)
    return DetectorNet(trunk, head.classes, head, anchors)
