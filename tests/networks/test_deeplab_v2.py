"""DeepLab v2, its trunks, and the CRF's commands."""

import json
import shutil

import numpy as np
import pytest
from nets import feed, make_net, parameter_count
from PIL import Image
from safetensors.numpy import save_file
from synthetic import save, scene, write_list_dataset, write_voc_boxes

import caffe_dcn
from caffe_dcn.cli import main
from caffe_dcn.networks.heads.deeplab_v2 import DeepLabV2
from caffe_dcn.networks.trunks.aligned_inception import AlignedInception
from caffe_dcn.networks.trunks.pretrained import load_pretrained
from caffe_dcn.networks.trunks.resnet import Form, ResNet
from caffe_dcn.networks.trunks.vgg import Vgg16
from caffe_dcn.recipes.models import ATROUS_RATES
from caffe_dcn.runtime.pycaffe import caffe
from caffe_dcn.zoo.classifiers import AlignedInceptionClassifier


def cli(*arguments):
    main(list(map(str, arguments)))


@pytest.mark.parametrize(
    ("head", "count"), [("largefov", 20_505_429), ("aspp-s", 37_877_652), ("aspp-l", 37_877_652)]
)
def test_vgg_parameter_counts(head, count):
    network = DeepLabV2(Vgg16(output_stride=8), 21, ATROUS_RATES[head])
    assert parameter_count(make_net(network.deploy_net(33, 33))) == count


def test_aligned_inception_parameter_count():
    net = make_net(AlignedInceptionClassifier().prototxts()["deploy.prototxt"])
    assert parameter_count(net, ("bn", "scale")) - 1000 == 64_251_072  # less the classifier's bias


@pytest.mark.parametrize(
    ("trunk", "shift"),
    [
        (AlignedInception(), 0),
        (AlignedInception(output_stride=8), 0),
        (Vgg16(output_stride=8), 0),
        (ResNet("resnet18", output_stride=8), 0),
        (ResNet("resnet18", Form.TORCHVISION), 0),
        (ResNet("resnet18"), 2),  # what the alignment cures
    ],
)
def test_a_features_receptive_field_is_centred_on_its_pixel(trunk, shift):
    spec = caffe.NetSpec()
    spec.data = caffe.layers.Input(shape={"dim": [1, 3, 64, 64]})
    trunk.add_to(spec, spec.data)
    # Feature i of each blob is centred on pixel start + step * i.
    centres = {"data": (0, 1)}
    for layer in spec.to_proto().layer[1:]:
        ((start, step),) = {centres[name] for name in layer.bottom}  # branches must agree
        reach, pad, stride = 0, 0, 1
        if layer.type == "Convolution":
            p = layer.convolution_param
            reach = max(p.dilation, default=1) * (p.kernel_size[0] - 1) / 2
            pad, stride = max(p.pad, default=0), max(p.stride, default=1)
        elif layer.type == "Pooling":
            p = layer.pooling_param
            reach, pad, stride = (p.kernel_size - 1) / 2, p.pad, p.stride
        last = centres[layer.top[0]] = start + step * (reach - pad), step * stride
    assert last == (shift, trunk.output_stride)
    assert trunk.centred == (shift == 0)


def test_three_scales_share_weights_and_fuse_by_maximum():
    trunk = ResNet("resnet18", output_stride=8, deformable_layers=1)
    net = make_net(DeepLabV2(trunk, 3, (6, 12), multi_scale=True).deploy_net(321, 321))
    names = ["fc1_voc12", "fc1_voc12_res075", "fc1_voc12_res05"]
    assert [net.blobs[name].height for name in (*names, "fc_fusion", "prob")] == [
        41,
        31,
        21,
        41,
        321,
    ]
    for name, blobs in net.params.items():
        for own, first in zip(blobs, net.params[name.partition("_res0")[0]], strict=True):
            assert np.shares_memory(own.data, first.data), name
            own.data[...] = (
                1
                if name.startswith(("bn", "scale"))
                else np.random.default_rng(0).normal(0, 0.02, own.data.shape)
            )
    feed(net, data=np.random.default_rng(0).normal(size=(1, 3, 33, 65)))
    parts = [
        net.blobs[it].data for it in ("fc1_voc12", "scores_res075_interp", "scores_res05_interp")
    ]
    np.testing.assert_array_equal(net.blobs["fc_fusion"].data, np.max(parts, 0))


def test_vgg_weights_are_subsampled(tmp_path):
    shapes = {"pre_logits.fc1": (4096, 512, 7, 7), "pre_logits.fc2": (4096, 4096, 1, 1)}
    widths = [3, 64, 64, 128, 128, *[256] * 3, *[512] * 6]
    for i, index in enumerate((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)):
        shapes[f"features.{index}"] = (widths[i + 1], widths[i], 3, 3)
    arrays = {f"{key}.weight": np.zeros(shape, np.int8) for key, shape in shapes.items()}
    arrays |= {
        f"{key}.bias": np.arange(shape[0], dtype=np.float32) for key, shape in shapes.items()
    }
    arrays["pre_logits.fc1.weight"][8, 5, 3, 6] = arrays["pre_logits.fc2.weight"][4, 8] = 1
    save_file(arrays, tmp_path / "vgg.safetensors")
    weights = load_pretrained("vgg16", str(tmp_path / "vgg.safetensors")).weights
    assert np.argwhere(weights["fc6_3"][0]).tolist() == [[2, 5, 1, 2]] and weights["fc6"][1][2] == 8
    assert np.argwhere(weights["fc7_1"][0]).tolist() == [[1, 2, 0, 0]]
    data = write_list_dataset(tmp_path / "data")
    cli(
        "new",
        "deeplab-v2",
        "--data",
        data,
        "--out",
        tmp_path / "run",
        "--backbone",
        "vgg16",
        "--weights",
        tmp_path / "vgg.safetensors",
    )
    assert caffe_dcn.load(tmp_path / "run", tmp_path / "run/initial.caffemodel")(
        scene(0)[0]
    ).shape == (64, 80)


@pytest.mark.parametrize("model", ["deeplab-v2", "rfcn"])
def test_a_trained_classifier_is_the_aligned_trunk(tmp_path, model):
    data = (write_voc_boxes if model == "rfcn" else write_list_dataset)(tmp_path / "data")
    command = (
        "new",
        model,
        "--data",
        data,
        "--out",
        tmp_path / "run",
        "--backbone",
        "aligned-inception-resnet",
    )
    with pytest.raises(
        SystemExit, match="Train models/classifier/aligned-inception-resnet-imagenet"
    ):
        cli(*command)
    classifier = make_net(AlignedInceptionClassifier().prototxts()["deploy.prototxt"])
    classifier.save(str(tmp_path / "air.caffemodel"))
    cli(*command, "--weights", tmp_path / "air.caffemodel")
    params = caffe_dcn.load(tmp_path / "run", tmp_path / "run/initial.caffemodel").net.params
    np.testing.assert_array_equal(
        params["air5_3_branch1b"][0].data, classifier.params["air5_3_branch1b"][0].data
    )
    assert "air5_1_branch1b_offset" in params


@pytest.fixture(scope="module")
def run(tmp_path_factory, new_run):
    folder = tmp_path_factory.mktemp("v2")
    run = new_run(
        write_list_dataset(folder / "data"),
        folder / "run",
        "--iterations",
        60,
        "--multi-scale",
        model="deeplab-v2",
    )
    cli("train", run)
    return run


@pytest.mark.parametrize("size", [(64, 80), (67, 101), (190, 171)])
def test_masks_line_up_at_any_size_and_the_crf_sharpens_them(run, size):
    model, (image, truth) = caffe_dcn.load(run), scene(9, *size)
    plain, refined = ((model(image, crf=it) == truth).mean() for it in (False, True))
    assert 0.85 < plain < refined
    np.testing.assert_allclose(model.probabilities(image, crf=True).sum(0), np.ones(size), 1e-5)


def test_the_crf_is_not_scored_where_it_was_tuned(run, tmp_path, capsys):
    run = shutil.copytree(run, tmp_path / "run")
    cli("tune-crf", run, "--images", 1)
    tuned = json.loads((run / "crf.json").read_text())
    assert tuned["images"] == ["images/7.png"] and 25 <= tuned["settings"]["bi_xy_std"] <= 105
    capsys.readouterr()
    cli("evaluate", run, "--crf", "--json")
    report = json.loads(capsys.readouterr().out)
    assert report["images"] == 1 and report["mIoU"] > report["without_crf"]["mIoU"]

    cli("predict", run, save(scene(9)[0], tmp_path / "a.png"), "--out", tmp_path, "--crf")
    written = np.asarray(Image.open(tmp_path / "a_mask.png"))
    np.testing.assert_array_equal(written, caffe_dcn.load(run)(scene(9)[0], crf=True))
    with pytest.raises(SystemExit, match="exists already"):
        cli("tune-crf", run)
