"""Mistakes raise exceptions in Python, also where one of Caffe's own checks finds them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from fork_nets import conv, dense, layer
from hypothesis import given
from hypothesis import strategies as st
from nets import feed, make_net
from PIL import Image
from places import STORED, SUPPORT

import caffe_dcn
from caffe_dcn.datasets.store import StoredRecords, write_records
from caffe_dcn.runtime.images import read_image
from caffe_dcn.runtime.pycaffe import caffe

INPUT = "input: 'data' input_shape { dim: [1, 4, 6, 6] }\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layer { nam: 'a' }", 'no field named "nam"'),
        (layer("a", "Convolutoin", "data"), "Unknown layer type: Convolutoin"),
        (layer("a", "ReLU", "dat"), "Unknown bottom blob 'dat'"),
        (conv("a", "data", 4, "kernel_size: 1 group: 3"), "group"),
        (conv("a", "data", 4, "kernel_size: 1 group: 0"), "group"),
        (conv("a", "data", 4, "kernel_size: 1 stride: 0"), "[Ss]tride"),
        (conv("a", "data", 4, "kernel_size: 9"), "Convolution layer 'a'"),
        (conv("a", "data", 4).replace("msra", "mrsa"), "Unknown filler name: mrsa"),
        (
            layer("a", "Pooling", "data", None, "pooling_param { kernel_size: 2 stride: 0 }"),
            "stride",
        ),
        (conv("a", "data", 2) + layer("b", "Eltwise", "a data"), "shape"),
        (
            layer(
                "a", "Data", "", None, "data_param { source: 'absent' backend: LMDB batch_size: 1 }"
            ),
            "No such file or directory: absent",
        ),
        (layer("a", "HDF5Data", "", None, "hdf5_data_param { source: 'absent' }"), "absent"),
    ],
)
def test_a_bad_network(text, cause):
    with pytest.raises(ValueError, match=cause):
        make_net(INPUT + text).forward()


@pytest.mark.parametrize("engine", ["on", "off"])
def test_no_shape_kills_a_stock_layer(engine):
    command = [sys.executable, SUPPORT / "stock_shapes.py"]
    environment = os.environ | {"CAFFE_DCN_ENGINE": engine}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, (done.stdout.splitlines()[-1], done.stderr[-300:])


@pytest.mark.parametrize("pool", ["MAX", "AVE"])
def test_no_pooling_window_lies_off_the_map(pool):
    settings = f"pooling_param {{ pool: {pool} kernel_size: 1 stride: 3 }}"
    data = -np.arange(30.0).reshape(1, 1, 5, 6)
    net = make_net(INPUT + layer("a", "Pooling", "data", None, settings))
    np.testing.assert_array_equal(feed(net, data=data)["a"], data[..., ::3, ::3])


@pytest.mark.parametrize(
    ("text", "field"),
    [
        (
            layer("a", "ImageSampleData", "", None, "transform_param { scale: 2 }"),
            "transform_param",
        ),
        (
            layer("a", "SmoothL1Loss", "data data", None, "loss_param { normalize: true }"),
            "loss_param",
        ),
        (
            layer("a", "DeformableConvolution", "data data", None, "convolution_param { pad: 1 }"),
            "convolution_param",
        ),
        (
            layer(
                "a",
                "ImageSampleData",
                "",
                None,
                "image_sample_data_param { scale_factors: 1 max_scale: 2 }",
            ),
            "max_scale",
        ),
        (
            layer(
                "a",
                "ProposalTarget",
                "data data",
                "b c d e",
                "proposal_target_param { num_classes: 2 batch_size: 0 fg_fraction: 0.5 }",
            ),
            "fg_fraction",
        ),
    ],
)
def test_no_setting_is_accepted_and_ignored(text, field):
    with pytest.raises(ValueError, match=f"'a'.* {field}"):
        make_net(INPUT + text)


def test_missing_files(tmp_path):
    absent, net = str(tmp_path / "absent"), make_net(INPUT + dense("a", "data", 2))
    for call in (
        caffe.get_solver,
        net.copy_from,
        lambda it: caffe.Net(it, caffe.TEST),
        lambda it: net.save(f"{it}/x"),
    ):
        with pytest.raises((ValueError, RuntimeError), match="absent"):
            call(absent)


def test_mismatched_and_truncated_weights(tmp_path):
    path, net = tmp_path / "x.caffemodel", make_net(INPUT + dense("a", "data", 2))
    make_net(INPUT + dense("a", "data", 3)).save(str(path))
    with pytest.raises(ValueError, match=r"layer 'a'; shape mismatch"):
        net.copy_from(str(path))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"x\.caffemodel"):
        net.copy_from(str(path))


@pytest.mark.parametrize(
    "shape", [(1, 3, 6, 6), (1, 4, 7, 7), (4, 6, 6), (1, 4, 1, 1), (1, 4, 0, 6)]
)
def test_a_wrong_input_shape_leaves_the_network_usable(shape):
    net = make_net(INPUT + conv("a", "data", 2, "kernel_size: 3") + dense("b", "a", 2))
    before = feed(net, data=np.ones((1, 4, 6, 6)))["b"].copy()
    with pytest.raises(ValueError):
        feed(net, data=np.ones(shape))
    np.testing.assert_array_equal(feed(net, data=np.ones((1, 4, 6, 6)))["b"], before)


@given(
    st.sampled_from(["segmenter", "detector"]),
    st.booleans(),
    st.integers(0, 150),
    st.integers(0, 4),
    st.binary(max_size=4),
)
def test_damaged_records_raise_or_train(tmp_path_factory, kind, at_end, start, lost, inserted):
    run = shutil.copytree(STORED / kind, tmp_path_factory.mktemp("fuzz") / "run")
    whole = next(iter(StoredRecords(run / "data/train.lmdb"))).SerializeToString()
    start = len(whole) - start if at_end else start
    damaged = type(
        "Record",
        (),
        {"SerializeToString": lambda: whole[:start] + inserted + whole[start + lost :]},
    )
    shutil.rmtree(run / "data/train.lmdb")
    write_records(run / "data/train.lmdb", [damaged])
    try:
        (solver := caffe.get_solver(str(run / "solver.prototxt"))).step(1)
        assert solver.iter == 1
    except ValueError as error:
        assert "train.lmdb" in str(error) or "gt_boxes row" in str(error)
    shutil.rmtree(run)


def test_sizes_past_the_limits_are_refused_at_once(tmp_path):
    Image.new("1", (20_000, 10_000)).save(tmp_path / "vast.png")
    with pytest.raises(caffe_dcn.DcnError, match=r"vast\.png: .*exceeds limit"):
        read_image(tmp_path / "vast.png")
    with (tmp_path / "long.png").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(caffe_dcn.DcnError, match=r"long\.png is larger than 1 GiB"):
        read_image(tmp_path / "long.png")
    with pytest.raises(caffe_dcn.DcnError, match="6000x6000, and a network takes at most"):
        caffe_dcn.load(STORED / "segmenter")(np.zeros((6000, 6000, 3), np.uint8))
