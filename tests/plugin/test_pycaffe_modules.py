"""The Python modules that Caffe ships, on today's libraries."""

import gc
import os
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
from fork_nets import dense, layer, old_port
from google.protobuf import text_format
from nets import make_net
from PIL import Image
from places import CAFFE, PROJECT
from synthetic import save, scene

from caffe_dcn.networks import deformable_convolution
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2

IMAGE = scene(0)[0]


def test_a_solver_is_freed_though_its_callbacks_refer_to_it(tmp_path):
    (tmp_path / "solver.prototxt").write_text(
        'net_param { layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 } } } }'
        'base_lr: 1 lr_policy: "fixed"'
    )
    solver, seen = caffe.get_solver(str(tmp_path / "solver.prototxt")), []
    solver.add_callback(lambda it=solver: seen.append(it.iter), lambda: seen.append("ready"))
    gc.collect()
    solver.step(2)
    assert seen == [0, "ready", 1, "ready"]
    reference = weakref.ref(solver)
    del solver
    gc.collect()
    assert reference() is None


def test_caffes_own_python_tests(tmp_path):
    # The tests with our patches, beside the prototxts that they draw.
    tree = tmp_path / "caffe"
    shutil.copytree(PROJECT / "build/cmake/caffe/python/caffe/test", tree / "python/caffe/test")
    for folder in ("models", "examples"):
        (tree / folder).symlink_to(CAFFE / folder)
    done = subprocess.run(
        [sys.executable, "-B", "-m", "unittest", "discover", "-s", tree / "python/caffe/test"],
        cwd=tmp_path,
        env=os.environ | {"GLOG_minloglevel": "2"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Ran 52 tests" in done.stderr, done.stderr[-3000:]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P"])
def test_load_image(tmp_path, mode):
    picture = Image.fromarray(IMAGE).convert(mode)
    path = str(save(picture, tmp_path / "photo.png"))
    np.testing.assert_allclose(caffe.io.load_image(path) * 255, picture.convert("RGB"), atol=1e-3)
    assert caffe.io.load_image(path, color=False).shape == (64, 80, 1)


def test_resize_image_does_not_smooth_first():
    stripes = np.tile([0.0, 1, 0], (9, 3))[..., None]
    np.testing.assert_allclose(caffe.io.resize_image(stripes, (3, 3)), 1, atol=1e-6)


@pytest.fixture
def red_minus_blue(tmp_path):
    """The files of a network that compares the mean of two channels."""
    text = "input: 'data' input_shape { dim: [2, 3, 16, 16] }\n"
    text += layer(
        "mean", "Pooling", "data", None, "pooling_param { pool: AVE global_pooling: true }"
    )
    net = make_net(text := text + dense("score", "mean", 1))
    net.params["score"][0].data[...] = [1, 0, -1]
    (tmp_path / "net.prototxt").write_text(text)
    net.save(str(tmp_path / "net.caffemodel"))
    return str(tmp_path / "net.prototxt"), str(tmp_path / "net.caffemodel")


@pytest.mark.parametrize("oversample", [True, False])
def test_the_classifier(red_minus_blue, oversample):
    images = [np.broadcast_to(np.float32(it), (20, 20, 3)) for it in ([1, 0, 0.25], [0, 0, 1])]
    scores = caffe.Classifier(*red_minus_blue, image_dims=(20, 20)).predict(images, oversample)
    np.testing.assert_allclose(scores.ravel(), [0.75, -1], atol=1e-5)


@pytest.mark.parametrize("context_pad", [None, 2])
def test_the_detector(red_minus_blue, tmp_path, context_pad):
    photo = np.zeros((60, 120, 3), np.uint8)
    photo[:, :60, 0] = photo[:, 60:, 2] = 255
    path, windows = (
        save(photo, tmp_path / "photo.png"),
        np.array([[15, 15, 44, 44.0], [15, 75, 44, 104]]),
    )
    detector = caffe.Detector(*red_minus_blue, context_pad=context_pad)
    found = detector.detect_windows([(str(path), windows)])
    np.testing.assert_allclose([it["prediction"][0] for it in found], [1, -1], atol=0.01)


def test_coord_map_follows_a_deformable_layer_and_not_its_offsets():
    from caffe import coord_map

    net = caffe.NetSpec()
    net.data = caffe.layers.Input(shape={"dim": [1, 4, 32, 32]})
    deformable_convolution(net, "a", net.data, num_output=4, pad=7, dilation=2, offset_dilation=1)
    assert coord_map.crop(net.a, net.data).fn.params["crop_param"]["offset"] == [5]


def test_draw_knows_our_layers():
    from caffe import draw

    net = text_format.Parse(old_port(), caffe_pb2.NetParameter(), allow_unknown_field=True)
    assert "DeformableConvolution" in draw.get_pydot_graph(net, "LR").to_string()
