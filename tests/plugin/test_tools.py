"""Caffe's own tools, Python layers under its command, and a program in C++."""

import csv
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from fork_nets import SOLVER, dense, layer
from nets import feed
from places import PROJECT, STORED
from synthetic import save

from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2


def call(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr


def test_a_tutorial_from_images_to_a_parsed_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for grey in (10, 30):
        save(np.full((4, 4, 3), grey, np.uint8), tmp_path / f"{grey}.png")
    Path("list.txt").write_text("10.png 0\n30.png 1\n")
    call("convert_imageset", "./", "list.txt", "db")
    call("compute_image_mean", "db", "mean")
    assert set(caffe_pb2.BlobProto.FromString(Path("mean").read_bytes()).data) == {20}

    Path("old.prototxt").write_text("""
        layers { name: "data" type: DATA top: "data" top: "label"
          data_param { source: "db" backend: LMDB batch_size: 2 }
          transform_param { mean_file: "mean" } }
        layers { name: "ip" type: INNER_PRODUCT bottom: "data" top: "ip" blobs_lr: 1 blobs_lr: 2
          inner_product_param { num_output: 2 } }
        layers { name: "loss" type: SOFTMAX_LOSS bottom: "ip" bottom: "label" top: "loss" }""")
    Path("old_solver.prototxt").write_text(
        "net: 'net.prototxt' base_lr: 0.001 lr_policy: 'fixed' max_iter: 3 display: 1 "
        "solver_type: NESTEROV snapshot_prefix: 'model'"
    )
    call("upgrade_net_proto_text", "old.prototxt", "net.prototxt")
    call("upgrade_solver_proto_text", "old_solver.prototxt", "solver.prototxt")
    assert "(, x2.0)" in call("summarize", "net.prototxt").replace("(x1.0,", "(,")
    call("draw_net", "net.prototxt", "net.svg")
    assert "InnerProduct" in Path("net.svg").read_text()

    Path("log").write_text(call("caffe", "train", "-solver", "solver.prototxt") + "\n")
    call("parse_log", "log", ".")
    rows = list(csv.DictReader(Path("log.train").read_text().splitlines()))
    assert [float(it["NumIters"]) for it in rows] == [0, 1, 2]
    assert (
        float(rows[0]["loss"]) == pytest.approx(np.log(2), 1e-4) and float(rows[2]["Seconds"]) < 60
    )

    call("upgrade_net_proto_binary", "model_iter_3.caffemodel", "new.caffemodel")
    call("extract_features", "new.caffemodel", "net.prototxt", "ip", "features", "1", "lmdb")
    assert Path("features/data.mdb").exists()


def test_a_tool_reports_an_error_and_does_not_abort(tmp_path):
    done = subprocess.run(
        ["compute_image_mean", tmp_path / "absent"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "No such file" in done.stderr


def test_a_python_layer_under_the_caffe_command(tmp_path):
    (tmp_path / "mine.py").write_text("""
import caffe
class Constant(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1, 1)
    def forward(self, bottom, top):
        top[0].data[...] = float(self.param_str)
""")
    (tmp_path / "a solver").write_text(SOLVER + " display: 1 snapshot_prefix: 'model'")

    def train(value):
        settings = f"python_param {{ module: 'mine' layer: 'Constant' param_str: '{value}' }}"
        net = layer("in", "Python", "", "in", settings) + dense("ip", "in", 1)
        (tmp_path / "x").write_text(net + layer("loss", "EuclideanLoss", "ip in"))
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = ["caffe", "train", "-solver", "a solver"]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert train(3).returncode == 0 and (tmp_path / "model_iter_4.caffemodel").exists()
    failed = train("three")
    assert failed.returncode == 1 and "could not convert string to float" in failed.stderr


def test_an_array_outlives_its_blobs_memory():
    net = caffe.Net(STORED / "segmenter/deploy.prototxt", caffe.TEST)
    (old := net.blobs["data"].data)[...] = 7
    feed(net, data=np.zeros((1, 3, 601, 601)))
    del net
    assert (old == 7).all()


def test_the_example_in_cpp(tmp_path):
    package = Path(caffe._caffe.__file__).with_name("cmake")
    call("cmake", "-GNinja", "-S", PROJECT / "docs/cpp", "-B", tmp_path, f"-DCaffe_DIR={package}")
    call("cmake", "--build", tmp_path)
    files = (
        STORED / "segmenter/deploy.prototxt",
        STORED / "segmenter/snapshots/model_iter_2.caffemodel",
    )
    printed = subprocess.check_output([tmp_path / "segment", *files], stderr=subprocess.DEVNULL)
    net = caffe.Net(files[0], caffe.TEST, weights=files[1])
    expected = feed(net, data=np.zeros((1, 3, 33, 49)))["prob"][0, :, 16, 24]
    np.testing.assert_allclose(list(map(float, printed.split())), expected, 1e-4)


def test_the_version():
    assert call("caffe-dcn", "--version") == f"caffe-dcn {version('caffe-dcn')}\n"
