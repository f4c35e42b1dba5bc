"""Our ResNet-101 networks against the authors' release: outputs, and parameter counts."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from nets import feed, make_net, parameter_count
from weight_files import params_file

import caffe_dcn
from caffe_dcn.cli import main
from caffe_dcn.networks.heads.deeplab import DeepLab
from caffe_dcn.networks.heads.detectors import DetectorNet
from caffe_dcn.networks.heads.region_heads import FasterRcnnHead, RfcnHead
from caffe_dcn.networks.trunks.resnet import ResNet

GAINS = {"conv1": 0.03, "rpn_cls_score": 1, "rpn_bbox_pred": 0.5, "score": 2.5, "cls_score": 4}
GAINS |= {"bbox_pred": 0.4, "rfcn_cls": 16}


def release(model, deformable=True):
    trunk = ResNet("resnet101", deformable_layers=3 * deformable, border="ORIGINAL_2017")
    if model == "deeplab":  # reads its offsets from an undilated window
        return make_net(DeepLab(replace(trunk, offset_dilation=1), 21).deploy_net(64, 64))
    head = {"rfcn": RfcnHead, "faster_rcnn": FasterRcnnHead}[model](21, deformable)
    return make_net(DetectorNet(replace(trunk, deformable_group=4), 21, head).deploy_net(64, 64))


def golden_parameter(name, shape):
    """The rule by which the golden networks' weights were drawn."""
    uniform = 2 * np.random.RandomState(zlib.crc32(name.encode())).random_sample(shape) - 1
    layer, _, kind = name.rpartition("_")
    if kind == "weight":
        gain = 2.5 if "offset" in layer else GAINS.get(layer, 1.5)
        centred = uniform - uniform.mean(tuple(range(1, len(shape))), keepdims=True)
        return gain * np.sqrt(3 / np.prod(shape[1:])) * centred
    if kind == "gamma":
        return (1 + 0.2 * uniform) * (0.2 if layer.endswith("branch2c") else 1)
    return 1 + 0.3 * uniform if kind == "var" else 0.05 * uniform


def golden_checkpoint(model):
    """As the authors' training writes it, with the box regressor twice."""
    arrays = {}
    for name, blobs in release(model).params.items():
        kinds, group = ("weight", "bias"), "arg"
        if name.startswith("bn"):
            kinds, group = ("moving_mean", "moving_var"), "aux"
        elif name.startswith("scale"):
            kinds, name = ("gamma", "beta"), name.replace("scale", "bn")
        for blob, kind in zip(blobs, kinds, strict=False):
            key, array = f"{group}:{name}_{kind}", blob.data.copy()
            arrays[key] = array if name == "upsampling" else golden_parameter(key[4:], array.shape)
            if name in ("bbox_pred", "rfcn_bbox"):
                arrays[f"{key}_test"], arrays[key] = arrays[key], 10 * arrays[key]
    return params_file(arrays)


def run_golden(shared, model, folder):
    """Imports the checkpoint and checks the trunk. Returns our blobs and the golden arrays."""
    (folder / "x_voc-0000.params").write_bytes(golden_checkpoint(model))
    main(["import", str(folder / "x_voc-0000.params"), "--out", str(folder / "run")])
    loaded, golden = caffe_dcn.load(folder / "run"), np.load(shared / f"golden/net_{model}_dcn.npz")
    loaded.keep(list((net := loaded.net).blobs))
    assert loaded.classes[1] == "aeroplane"
    if "im_info" in net.blobs:
        net.blobs["im_info"].data[...] = (166, 215, 1)
    unscaled = replace(loaded.run.preprocessing, short_side=0)
    feed(net, data=unscaled(golden["image"])[None])

    blobs = {name: blob.data.copy() for name, blob in net.blobs.items()}
    stored = {"pool1": np.s_[::32], "res4b22": np.s_[::64], "res5c": np.s_[::64]}
    for name, channels in (stored | {"res5a_branch2b_offset": np.s_[:18]}).items():
        np.testing.assert_allclose(blobs[name][:, channels], golden[name], atol=1e-3, err_msg=name)
    return blobs, golden


def test_deeplab(shared, tmp_path):
    blobs, golden = run_golden(shared, "deeplab", tmp_path)
    np.testing.assert_allclose(blobs["score"], golden["score"], atol=1e-3)
    for ours, theirs in (("croped_score", "croped_score"), ("prob", "probs")):
        np.testing.assert_allclose(blobs[ours][..., ::11, ::9], golden[theirs], atol=1e-3)
    assert (blobs["prob"].argmax(1) == golden["labels"]).mean() >= 0.999


@pytest.mark.parametrize("model", ["rfcn", "faster_rcnn"])
def test_detectors(shared, model, tmp_path):
    blobs, golden = run_golden(shared, model, tmp_path)
    for name in ("rpn_cls_prob", "rpn_bbox_pred", "rois", "cls_prob", "bbox_pred"):
        tolerance = 0.02 if name == "rois" else 1e-3
        np.testing.assert_allclose(blobs[name], golden[name], 0, tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("model", "plain", "deformable"),
    [
        ("deeplab", 44_619_861, 44_868_747),
        ("faster_rcnn", 61_774_815, 63_999_769),
        ("rfcn", 50_801_667, 54_007_111),
    ],
)
def test_parameter_counts(model, plain, deformable):
    assert [parameter_count(release(model, it)) for it in (False, True)] == [plain, deformable]
