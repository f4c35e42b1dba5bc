"""Importing the prototxts and caffemodels of other Caffes."""

import fork_nets
import numpy as np
import pytest
from fork_nets import layer, random_weights, write_fork_caffemodel
from nets import feed, make_net
from synthetic import CLASSES, scene, write_list_dataset, write_voc_boxes

import caffe_dcn
from caffe_dcn.datasets.store import StoredRecords
from caffe_dcn.runtime.pycaffe import caffe

PHOTO = scene(0)[0]


@pytest.fixture
def imported(tmp_path, cli):
    """Imports these prototxts, with random weights. Returns the run, the weights and the notes."""

    def imported(*texts, options=(), out="run"):
        files = [tmp_path / f"{index}.prototxt" for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, "utf-8-sig", newline="\r\n")
        cli("import", *files, "--out", bare := tmp_path / f"{out} without weights")
        weights = random_weights(caffe.Net(str(bare / "deploy.prototxt"), caffe.TEST))
        model = write_fork_caffemodel(weights | {"spare": [np.ones(2)]}, tmp_path / "x.caffemodel")
        return (
            tmp_path / out,
            weights,
            cli("import", *files, model, "--out", tmp_path / out, *options),
        )

    return imported


def their_boxes(rois, deltas, height, width):
    """py-faster-rcnn's decoding, whose far corner lies a pixel beyond that of the DCN release."""
    sides = rois[:, None, 3:] - rois[:, None, 1:3] + 1
    deltas = deltas.reshape(len(rois), -1, 4)
    centres = rois[:, None, 1:3] + sides / 2 + deltas[..., :2] * sides
    half = np.exp(deltas[..., 2:]) * sides / 2
    return np.concatenate([centres - half, centres + half], -1).clip(0, [width - 1, height - 1] * 2)


@pytest.mark.parametrize("network", [fork_nets.faster_rcnn, fork_nets.rfcn])
def test_a_detector_keeps_its_box_decoding(imported, network):
    run, weights, notes = imported(network(training=False))
    assert "Left out the weights of: spare" in notes
    model = caffe_dcn.load(run)
    deltas = model.layers[-1].bottom[1]
    model.keep(["rois", deltas])
    found = model(scene(0, 300, 375)[0], min_score=0)  # at half the network's size
    rois, moves = (model.net.blobs[name].data for name in ("rois", deltas))
    expected = their_boxes(rois / 2, moves, 300, 375).reshape(-1, 4)
    assert len(found) > 10
    assert all(abs(expected - it.box).max(1).min() < 0.01 for it in found)
    np.testing.assert_array_equal(model.net.params["conv2"][0].data, weights["conv2"][0])


@pytest.mark.parametrize("network", [fork_nets.faster_rcnn, fork_nets.rfcn, fork_nets.deeplab])
def test_a_training_network_predicts_alike_and_trains_on(imported, network, tmp_path, cli):
    write = write_list_dataset if network is fork_nets.deeplab else write_voc_boxes
    tested, _, _ = imported(network(training=False), out="tested")
    (names := tmp_path / "names.txt").write_text("\n".join(CLASSES), "utf-8")
    if network is not fork_nets.deeplab:
        names.write_text("\n".join(CLASSES[1:]), "utf-8")
    options = "--data", write(tmp_path / "data"), "--classes", names
    run, weights, _ = imported(network(training=True), fork_nets.SOLVER, options=options)
    if network is fork_nets.deeplab:
        results = [caffe_dcn.load(it).probabilities(PHOTO) for it in (tested, run)]
    else:
        results = [[it.box for it in caffe_dcn.load(it)(PHOTO, 0, limit=5)] for it in (tested, run)]
    np.testing.assert_allclose(*results, atol=1e-3)
    assert "weight_decay: 0.0\n" in (run / "solver.prototxt").read_text()  # or it would move them
    assert "Trained for 4 iterations" in cli("train", run)
    assert (caffe_dcn.load(run).net.params["offset"][0].data != weights["offset"][0]).any()
    assert "iter_4" in cli("evaluate", run, "--split", "train")


@pytest.mark.parametrize(("modulated", "border"), [(False, "ORIGINAL_2017"), (True, "ZERO_PAD")])
def test_an_older_port_keeps_its_border_rule(imported, modulated, border):
    run, weights, _ = imported(fork_nets.old_port(modulated))
    text = (run / "deploy.prototxt").read_text()
    assert f"border: {border}" in text and "deformable_group: 2" in text
    net = make_net(text)
    net.copy_from(str(run / "snapshots/model_iter_0.caffemodel"))
    np.testing.assert_array_equal(net.params["conv2"][0].data, weights["conv2"][0])
    assert feed(net, data=np.ones((1, 3, 24, 28)))["conv2"].any()
    with pytest.raises(caffe_dcn.DcnError, match="neither a segmenter nor a detector"):
        caffe_dcn.load(run)


def test_a_class_list_orders_the_datasets_labels(imported, tmp_path):
    (names := tmp_path / "names.txt").write_text("\n".join(CLASSES[:0:-1]), "utf-8")
    options = "--classes", names, "--data", write_voc_boxes(tmp_path / "data")
    run, _, _ = imported(fork_nets.rfcn(training=False), options=options)
    assert caffe_dcn.load(run).classes == ["background", *CLASSES[:0:-1]]
    first = next(iter(StoredRecords(run / "data/train.lmdb")))
    assert [it.label for it in first.object] == [2, 1]


def test_a_folded_regressor_is_not_decoded_as_a_normalised_one(imported, tmp_path):
    run, _, _ = imported(fork_nets.faster_rcnn(training=True))
    with pytest.raises(caffe_dcn.DcnError, match="scales its box deltas otherwise"):
        caffe_dcn.load(run, tmp_path / "x.caffemodel")


def test_an_older_ports_weights_never_run_under_the_other_rule(imported, tmp_path):
    run, _, _ = imported(fork_nets.deeplab(training=False))
    deploy = run / "deploy.prototxt"
    deploy.write_text(deploy.read_text().replace("ORIGINAL_2017", "ZERO_PAD"))
    theirs = tmp_path / "x.caffemodel"
    theirs.write_bytes(theirs.read_bytes()[:-9])  # without the clashing field
    for weights in (None, theirs):
        with pytest.raises(caffe_dcn.DcnError, match=r"border: ORIGINAL_2017\. Set that"):
            caffe_dcn.load(run, weights)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (
            layer("a", "Normalize", "conv2") + layer("b", "Permute", "a"),
            "a: .*Normalize\n.*b: .*Permute",
        ),
        (
            layer("a", "ReLU", "conv2", None, "x_param { y: 1 } relu_param { z: 1 }"),
            r"x_param\n.*\.z",
        ),
        (fork_nets.python("a", "MyLayer", "conv2", "a", ""), "no layer of type MyLayer"),
        ("layer {", "cannot read"),
    ],
)
def test_what_is_unmatched_is_listed_and_nothing_is_left(imported, tmp_path, extra, message):
    with pytest.raises(SystemExit, match=message):
        imported(fork_nets.old_port() + extra)
    assert [it.name for it in tmp_path.iterdir()] == ["0.prototxt"]
