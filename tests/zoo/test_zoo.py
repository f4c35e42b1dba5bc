"""The prototxts in models/: up to date, and able to run and to learn."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from nets import feed, make_net
from PIL import Image
from places import PROJECT
from scipy.io import savemat
from synthetic import save, scene, write_list_dataset, write_voc_boxes

from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import write_records
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2, read_prototxt, write_prototxt
from caffe_dcn.zoo.papers import write_zoo

MODELS = sorted(
    str(it.parent.relative_to(PROJECT / "models"))
    for it in PROJECT.glob("models/*/*/solver.prototxt")
)
FAMILIES = [
    "classifier/lenet-mnist",
    "deeplab/resnet101-voc",
    "deeplab-v2/resnet101-msc-aspp-l-voc",
    "deeplab-v2/vgg16-largefov-voc",
    "faster-rcnn/aligned-inception-resnet-coco",
    "rfcn/resnet101-voc",
    "rpn/resnet101-voc",
]
NOISE = np.random.default_rng(0).standard_normal(100_003, np.float32)


def test_the_zoo_is_up_to_date(tmp_path):
    write_zoo(tmp_path)
    fresh, stored = (
        {it.relative_to(root): it.read_text() for it in root.glob("*/*/*.prototxt")}
        for root in (tmp_path, PROJECT / "models")
    )
    stale = sorted(
        str(name) for name in fresh.keys() | stored.keys() if fresh.get(name) != stored.get(name)
    )
    assert not stale, "run: python -m caffe_dcn.zoo models"


def test_the_zoo_page_lists_every_model():
    page = (PROJECT / "docs/zoo.md").read_text("utf-8")
    assert len(MODELS) == 35 and all(f"`{it.removesuffix('-plain')}`" in page for it in MODELS)


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    root = tmp_path_factory.mktemp("zoo")
    datasets = {
        "masks": open_masks(write_list_dataset(root / "m")),
        "boxes": open_boxes(write_voc_boxes(root / "b")),
    }
    for name, dataset in datasets.items():
        write_records(root / name, (it.record for it in SplitReader(dataset, "train", 255)))
    pictures = np.array([scene(seed)[0].transpose(2, 0, 1) for seed in range(2)])
    for name, arrays in {"colour": pictures, "grey": pictures[:, :1, :28, :28]}.items():
        write_records(root / name, map(caffe.io.array_to_datum, arrays, range(2), strict=False))
    return root


def small_solver(model, databases, folder):
    """The model's own solver and network, on two small images, with stand-in trunk weights."""
    definition = read_prototxt(
        caffe_pb2.NetParameter(), PROJECT / "models" / model / "train.prototxt"
    )
    for layer in definition.layer:
        if layer.type == "Data":
            layer.data_param.source = str(databases / ("grey" if "lenet" in model else "colour"))
            layer.data_param.batch_size = 2
            layer.transform_param.crop_size = min(layer.transform_param.crop_size, 64)
        elif layer.type == "ImageSampleData":
            p = layer.image_sample_data_param
            p.source = str(databases / ("masks" if len(layer.top) == 2 else "boxes"))
            p.short_side, p.batch_size = 64, min(p.batch_size, 2)
        elif layer.type == "AnchorTarget":
            layer.anchor_target_param.inside_only = False
    write_prototxt(definition, folder / "train.prototxt")
    settings = read_prototxt(
        caffe_pb2.SolverParameter(), PROJECT / "models" / model / "solver.prototxt"
    )
    for name in ("weights", "test_iter", "test_interval", "iter_size"):
        settings.ClearField(name)
    settings.relative_to_solver, settings.random_seed = True, 0
    write_prototxt(settings, folder / "solver.prototxt")
    solver = caffe.get_solver(str(folder / "solver.prototxt"))
    for name, (weights, *rest) in solver.net.params.items():
        if name.startswith("bn"):
            rest[0].data[...] = rest[1].data[...] = 1
        elif weights.data.ndim > 1 and not weights.data.any():
            gain = (
                0.01
                if name in ("conv1", "conv1_1")
                else 0.2
                if name.endswith(("2c", "merge")) or "offset" in name
                else 1
            )
            weights.data[...] = np.resize(
                NOISE * (gain * (1.5 / weights.data[0].size) ** 0.5), weights.data.shape
            )
    return solver


@pytest.mark.parametrize("model", MODELS)
def test_it_takes_a_step_and_then_runs(model, databases, tmp_path):
    solver = small_solver(model, databases, tmp_path)
    learning, params = {}, solver.net.params

    def note_gradients():  # before weight decay joins them
        learning.update({name: it[0].diff.any() for name, it in params.items()})

    solver.add_callback(lambda: None, note_gradients)
    solver.step(1)
    losses = [float(solver.net.blobs[name].data) for name in solver.net.outputs]
    assert np.isfinite(losses).all() and sum(losses) > 0 and sum(learning.values()) >= 4
    assert all(learns for name, learns in learning.items() if "offset" in name)

    deploy = caffe.Net(str(PROJECT / "models" / model / "deploy.prototxt"), caffe.TEST)
    assert deploy.params.keys() == solver.net.params.keys()
    deploy.share_with(solver.net)
    shape = (1, 1, 28, 28) if "lenet" in model else (1, 3, 65, 97)
    outputs = feed(deploy, data=np.resize(NOISE, shape))
    probabilities = outputs.get("prob", outputs.get("cls_prob"))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-4)


@pytest.mark.parametrize("model", FAMILIES)
def test_the_engine_agrees_with_caffe(model, databases, tmp_path):
    passes = []
    for setting in ("off", "on"):
        with mock.patch.dict(os.environ, CAFFE_DCN_ENGINE=setting):
            net = small_solver(model, databases, tmp_path).net
        net.reuse_memory()
        caffe.set_random_seed(1)
        losses = {name: it.copy() for name, it in net.forward().items()}
        net.backward()
        passes.append(
            (
                losses,
                {
                    (name, i): it.diff
                    for name, blobs in net.params.items()
                    for i, it in enumerate(blobs)
                },
            )
        )
    (losses, gradients), (fast_losses, fast_gradients) = passes
    for name, loss in losses.items():
        np.testing.assert_allclose(fast_losses[name], loss, 1e-4, err_msg=name)
    # Rounding switches the odd ReLU, which moves all gradients below it by that unit's share.
    for name, gradient in gradients.items():
        assert np.linalg.norm(fast_gradients[name] - gradient) <= 0.02 * np.linalg.norm(gradient), (
            name
        )


def test_lenet_learns_fashion_mnist_on_stock_layers(tmp_path):
    subprocess.run([sys.executable, PROJECT / "scripts/fashion_mnist.py", tmp_path], check=True)
    text = (PROJECT / "models/classifier/lenet-mnist/train.prototxt").read_text()
    net = text.replace('"data/', f'"{tmp_path}/data/')
    (tmp_path / "solver.prototxt").write_text(
        f'net_param {{ {net} }} base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" random_seed: 0'
    )
    solver = caffe.get_solver(str(tmp_path / "solver.prototxt"))
    solver.step(300)
    scorer = make_net(net)
    scorer.share_with(solver.net)
    assert np.mean([float(scorer.forward()["accuracy"]) for _ in range(20)]) > 0.75
    assert solver.net.params["conv2_offset"][0].data.any()


def test_sbd_masks_join_voc_without_its_val_images(tmp_path):
    voc, sbd = tmp_path / "VOC 2012", tmp_path / "sbd"
    (voc / "ImageSets/Segmentation").mkdir(parents=True)
    (sbd / "cls").mkdir(parents=True)
    for seed, name in enumerate(("train", "val", "extra")):
        image, mask = scene(seed)
        save(image, voc / f"JPEGImages/{name}.jpg")
        savemat(sbd / f"cls/{name}.mat", {"GTcls": {"Segmentation": mask // 2 % 2}})
        if name != "extra":
            save(mask, voc / f"SegmentationClass/{name}.png")
            (voc / f"ImageSets/Segmentation/{name}.txt").write_text(name)
    subprocess.run(
        [sys.executable, PROJECT / "scripts/voc_with_sbd.py", voc, sbd, tmp_path / "out"],
        check=True,
    )
    first, second = open_masks(tmp_path / "out").entries("train")
    assert first.labels == voc / "SegmentationClass/train.png" and second.image.stem == "extra"
    np.testing.assert_array_equal(Image.open(second.labels), mask // 2 % 2)
