"""An import takes what a network computes from its files, or asks."""

import json

import fork_nets
import numpy as np
import pytest
from fork_nets import conv, layer, random_weights, write_fork_caffemodel
from nets import feed, make_net
from synthetic import CLASSES, scene, write_voc_boxes

import caffe_dcn
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2, read_prototxt

PHOTO = scene(0, 17, 25)[0]
FCN = (
    "input: 'image' input_shape { dim: [1, 3, 9, 9] }\n"
    + conv("wide", "image", 21, "kernel_size: 3 pad: 2")
    + layer("score", "Crop", "wide image", None, "crop_param { offset: 1 }")
)


@pytest.fixture
def imported(tmp_path, cli):
    def imported(*options, **texts):
        for name, text in texts.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        run = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        cli("import", *(tmp_path / it.replace("_", ".") for it in texts), *options, "--out", run)
        return run

    return imported


def manifest(run):
    return json.loads((run / "run.json").read_bytes())


def deploy(run):
    return caffe.Net(str(run / "deploy.prototxt"), caffe.TEST)


@pytest.mark.parametrize(
    "text",
    [
        FCN,
        FCN + layer("prob", "Softmax", "score"),
        FCN + layer("edge", "Sigmoid", "score"),
        FCN.replace("[1, 3,", "[1, 1,") + layer("prob", "Softmax", "score"),
    ],
)
def test_without_a_mean_a_network_stays_as_it_is(imported, text):
    run = imported(net_prototxt=text)
    assert manifest(run)["model"] == "other" and deploy(run).outputs == make_net(text).outputs


def test_told_its_input_a_segmenter_computes_what_its_source_did(imported, tmp_path):
    source = make_net(FCN)
    weights = random_weights(source)
    for blob, array in zip(source.params["wide"], weights["wide"], strict=True):
        blob.data[...] = array
    model = write_fork_caffemodel(weights, tmp_path / "x.caffemodel")
    with pytest.raises(SystemExit, match="give --mean"):
        imported(model, "--classes", "voc", net_prototxt=FCN)
    run = imported(
        model, "--classes", "voc", "--mean", "10,20,30", "--scale", 0.5, net_prototxt=FCN
    )
    image = (PHOTO[..., ::-1] - [10, 20, 30]).transpose(2, 0, 1)[None] * 0.5
    expected = feed(source, image=image)["score"][0]
    np.testing.assert_allclose(caffe_dcn.load(run).scores(PHOTO), expected, atol=1e-3)
    assert manifest(run)["classes"][1] == "aeroplane"


def test_21_classes_are_not_vocs_by_their_number(imported):
    run = imported("--mean", "0,0,0", net_prototxt=FCN + layer("prob", "Softmax", "score"))
    assert manifest(run)["classes"][1] == "class 1"


@pytest.mark.parametrize(
    ("transform", "mean"), [("", [0, 0, 0]), ("mean_value: 128 scale: 0.25", [128] * 3)]
)
def test_training_and_prediction_get_the_data_layers_mean(imported, transform, mean):
    train = fork_nets.deeplab(training=True).replace("mean_value: [104, 117, 123]", transform)
    run = imported(train_prototxt=train)
    layers = read_prototxt(caffe_pb2.NetParameter(), run / "train.prototxt").layer
    assert (
        manifest(run)["preprocessing"]["mean_bgr"]
        == layers[0].image_sample_data_param.mean_value
        == mean
    )
    for name in ("train", "deploy"):
        assert ("scale: 0.25" in (run / f"{name}.prototxt").read_text()) == bool(transform)
    with pytest.raises(SystemExit, match="disagree on the input's mean"):
        imported(train_prototxt=train, test_prototxt=fork_nets.deeplab(training=False))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("", {"type": "FineTune", "momentum": 0, "weight_decay": 0}),
        ("momentum: 0.5 weight_decay: 0.25", {"momentum": 0.5, "weight_decay": 0.25}),
        ("clip_gradients: 6 iter_size: 3", {"clip_gradients": 2}),
        ("solver_type: ADAM momentum2: 0.75", {"type": "Adam", "momentum2": 0.75}),
    ],
)
def test_a_solver_takes_the_same_steps(imported, theirs, ours):
    run = imported(
        train_prototxt=fork_nets.deeplab(True), solver_prototxt=f"{fork_nets.SOLVER} {theirs}"
    )
    solver = read_prototxt(caffe_pb2.SolverParameter(), run / "solver.prototxt")
    assert {name: getattr(solver, name) for name in ours} == ours


def test_an_unknown_solver_field_is_listed(imported):
    with pytest.raises(SystemExit, match=r"SolverParameter\.plateau_winsize"):
        imported(
            train_prototxt=fork_nets.deeplab(True),
            solver_prototxt=f"{fork_nets.SOLVER} plateau_winsize: 9",
        )


def test_a_detectors_yaml_file_is_followed(imported, tmp_path, cli):
    settings = """
PIXEL_MEANS: [[[1, 2, 3]]]
TEST: {SCALES: !!python/tuple [64], MAX_SIZE: 96, RPN_POST_NMS_TOP_N: 7, HAS_RPN: True}
TRAIN: {SCALES: [200], BATCH_SIZE: -1, BG_THRESH_LO: 0.0, RPN_NORMALIZE_TARGETS: True}
"""
    test = imported(test_prototxt=fork_nets.rfcn(training=False), cfg_yml=settings)
    model = write_fork_caffemodel(random_weights(deploy(test)), tmp_path / "x.caffemodel")
    test = imported(model, test_prototxt=fork_nets.rfcn(training=False), cfg_yml=settings)
    assert [*manifest(test)["preprocessing"].values()][:3] == [[1, 2, 3], 64, 96]

    texts = {
        "train_prototxt": fork_nets.rfcn(True),
        "solver_prototxt": fork_nets.SOLVER,
        "cfg_yml": settings,
    }
    options = model, "--data", write_voc_boxes(tmp_path / "data")
    with pytest.raises(SystemExit, match="in which order the model learnt its classes"):
        imported(*options, **texts)
    (names := tmp_path / "names.txt").write_text("\n".join(CLASSES[1:]), "utf-8")
    train = imported(*options, "--classes", names, **texts)
    expected, proposals = (caffe_dcn.load(it).proposals(scene(0)[0]) for it in (test, train))
    assert 0 < len(expected) <= 7
    np.testing.assert_allclose(proposals, expected, atol=1e-3)
    assert "Trained for 4" in cli("train", train)
    with pytest.raises(SystemExit, match=r"TEST\.NMS: 0\.5\n  TEST\.BBOX_VOTE"):
        imported(test_prototxt=fork_nets.rfcn(False), cfg_yml="TEST: {NMS: 0.5, BBOX_VOTE: True}")


def test_any_other_network_trains_with_its_own_solver(imported):
    net = layer("in", "DummyData", "", "data", "dummy_data_param { shape { dim: [1, 1, 2, 2] } }")
    net += conv("a", "data", 1) + layer("loss", "EuclideanLoss", "a data")
    run = imported(train_prototxt=net, solver_prototxt=f"{fork_nets.SOLVER} momentum: 0.9")
    caffe.get_solver(str(run / "solver.prototxt")).solve()
    assert (run / "snapshots/model_iter_4.caffemodel").exists()


V1 = """input: "data" input_dim: [1, 3, 8, 8]
layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv" blobs_lr: 3
         convolution_param { num_output: 4 kernel_size: 1 } }
layers { name: "pool" type: POOLING bottom: "conv" top: "pool"
         pooling_param { kernel_size: 3 stride: 2 pad: 1 ceil_mode: false } }"""


def test_v1_layers_and_ceil_mode_are_read(imported, tmp_path, cli):
    assert deploy(imported(old_prototxt=V1)).blobs["pool"].data.shape == (1, 4, 4, 4)
    with pytest.raises(SystemExit, match="conv has 3 input channels"):
        cli("deform", tmp_path / "old.prototxt", "--layers", "conv", "--deformable-group", 2)
    cli("deform", tmp_path / "old.prototxt", "--layers", "conv")
    text = (tmp_path / "old_deformable.prototxt").read_text()
    assert "lr_mult: 3" in text and "offset_rate" in text
    assert make_net(text).blobs["pool"].data.shape == (1, 4, 4, 4)
