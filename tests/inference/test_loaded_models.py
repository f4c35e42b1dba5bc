"""A loaded model gives the right answer, or raises DcnError."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from places import STORED
from run_tools import edit
from synthetic import save, scene

import caffe_dcn
from caffe_dcn import DcnError
from caffe_dcn.datasets.store import StoredRecords
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2

PHOTO = scene(0, 20, 24)[0]


def answer(model, photo):
    if hasattr(model, "probabilities"):
        return model.probabilities(photo).tobytes() + model.scores(photo).tobytes()
    return model(photo, 0, box_average=True, limit=3)


@pytest.mark.parametrize("kind", ["segmenter", "detector"])
def test_threads_get_their_own_answers(kind):
    model, photos = caffe_dcn.load(STORED / kind), [scene(it, 20 + it, 24)[0] for it in range(4)]
    expected, interval = [answer(model, it) for it in photos], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda it: answer(model, it), photos * 25)) == expected * 25
    finally:
        sys.setswitchinterval(interval)


def test_a_forked_child_predicts_alike_even_while_a_thread_has_the_model(trained_run, monkeypatch):
    program = """
import os, sys, threading, numpy as np, caffe_dcn
model = caffe_dcn.load(sys.argv[1])
photo = np.random.default_rng(0).integers(0, 256, (64, 80, 3), np.uint8)
expected = model.probabilities(photo, crf=True)
(holder := threading.Thread(target=model._turn.acquire)).start()
holder.join()
if not os.fork():
    import signal; signal.alarm(60)
    os._exit(not np.allclose(model.probabilities(photo, crf=True), expected))
sys.exit(bool(os.wait()[1]))
"""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    subprocess.run([sys.executable, "-c", program, trained_run], check=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda s, d: caffe_dcn.load(None),
        lambda s, d: caffe_dcn.load(s.run.folder, weights=3),
        lambda s, d: caffe_dcn.load(s.run.folder, weights="a\0b"),
        lambda s, d: caffe_dcn.load(s.run.folder, gpu="0"),
        lambda s, d: caffe_dcn.load("x" * 5000),
        lambda s, d: s(None),
        lambda s, d: s(PHOTO.tolist()),
        lambda s, d: s(b"bytes"),
        lambda s, d: s("a\0b"),
        lambda s, d: s(Image.new("RGB", (0, 0))),
        lambda s, d: s(PHOTO, crf="no"),
        lambda s, d: s.scores(PHOTO / 255),
        lambda s, d: s.keep(["absent"]),
        lambda s, d: s.keep(3),
        lambda s, d: d(PHOTO, min_score="high"),
        lambda s, d: d(PHOTO, min_score=np.nan),
        lambda s, d: d(PHOTO, limit=2.5),
        lambda s, d: d(PHOTO, scales=600),
        lambda s, d: d(PHOTO, scales=[10**12]),
        lambda s, d: d(PHOTO, box_average=[1]),
        lambda s, d: d.proposals(3),
    ],
)
def test_a_bad_argument(call):
    with pytest.raises(DcnError):
        call(caffe_dcn.load(STORED / "segmenter"), caffe_dcn.load(STORED / "detector"))


def test_a_truncated_pillow_image(tmp_path):
    path = save(PHOTO, tmp_path / "photo.png")
    path.write_bytes(path.read_bytes()[:500])
    with Image.open(path) as picture, pytest.raises(DcnError, match="truncated"):
        caffe_dcn.load(STORED / "segmenter")(picture)


@pytest.mark.parametrize("kind", ["segmenter", "detector"])
def test_nan_is_never_a_result(kind, tmp_path):
    model = caffe_dcn.load(STORED / kind)
    list(model.net.params.values())[-2 if kind == "detector" else -1][-1].data[...] = np.nan
    with pytest.raises(DcnError, match="gives NaN"):
        model(PHOTO)
    model.net.save(str(path := tmp_path / "diverged.caffemodel"))
    with pytest.raises(DcnError, match=r"diverged\.caffemodel holds NaN"):
        caffe_dcn.load(STORED / kind, path)


def test_only_offsets_of_zero_may_be_dropped(trained_run, new_run, dataset, tmp_path):
    plain = new_run(dataset, tmp_path / "plain", "--plain")
    caffe_dcn.load(plain, trained_run / "initial.caffemodel")
    with pytest.raises(DcnError, match=r"learnt offsets.*\n  res5a_branch2b_offset"):
        caffe_dcn.load(plain, caffe_dcn.load(trained_run).weights)


def test_nor_those_of_pooling(trained_detector, new_run, tmp_path):
    source = trained_detector("rfcn")
    options = "--plain-pooling", "--short-side", 96
    plain = new_run(source.parent / "data", tmp_path / "plain", *options, model="rfcn")
    with pytest.raises(DcnError, match="rfcn_cls_offset_t\n  rfcn_bbox_offset_t"):
        caffe_dcn.load(plain, caffe_dcn.load(source).weights)


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "segmenter", tmp_path / "run")


@pytest.mark.parametrize(
    "change",
    [
        {"model": "rfcn"},
        {"model": "yolo"},
        {"classes": "abc"},
        {"classes": ["a", "a", "b"]},
        {"classes": ["a", "b"]},
        {"ignore_label": "255"},
        {"category_ids": [1]},
        {"format_version": None},
        {"preprocessing": {"mean_bgr": [1, 2], "short_side": 0, "max_long_side": 0}},
        {"preprocessing": {"mean_bgr": [1, 2, 3], "short_side": -1, "max_long_side": 0}},
        {"preprocessing": {"mean_bgr": [1, 2, 3], "short_side": 0, "max_long_side": 0, "align": 0}},
        {
            "preprocessing": {
                "mean_bgr": [1, 2, 3],
                "short_side": 0,
                "max_long_side": 0,
                "levels": [9, 1],
            }
        },
    ],
    ids=str,
)
def test_a_wrongly_edited_manifest_is_named(run, change):
    (path := run / "run.json").write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(DcnError, match=r"run\.json"):
        caffe_dcn.load(run)


@pytest.mark.parametrize(
    "text",
    ["[]", '{"settings": 3}', '{"settings": {"bi_w": "x"}}', '{"settings": {"bi_xy_std": 0}}'],
)
def test_wrongly_edited_crf_settings_are_named(run, text):
    (run / "crf.json").write_text(text)
    with pytest.raises(DcnError, match=r"crf\.json"):
        caffe_dcn.load(run)(PHOTO, crf=True)


def test_crf_settings_belong_to_their_weights(run, cli):
    tune = "tune-crf", run, "--split", "train", "--images", 1
    cli(*tune)
    cli("train", run)
    with pytest.raises(DcnError, match=r"crf\.json was tuned for other weights"):
        caffe_dcn.load(run)(PHOTO, crf=True)
    cli(*tune)
    assert caffe_dcn.load(run)(PHOTO, crf=True).shape == (20, 24)


def test_scores_say_how_many_images_were_trained_on(trained_run, dataset, cli):
    def counts(*options):
        report = json.loads(cli("evaluate", trained_run, "--json", *options))
        return report["images"], report["trained_on"]

    shutil.copy(dataset / "images/0.png", dataset / "images/7.png")
    assert [counts(), counts("--split", "train"), counts("--data", dataset)] == [
        (2, 0),
        (6, 6),
        (2, 1),
    ]
    assert "trained on 1 of them" in cli("evaluate", trained_run, "--data", dataset)


def test_two_readers_of_one_database():
    first, second = (
        StoredRecords(STORED / it / "data/train.lmdb") for it in ("detector", "detector/.")
    )
    assert list(zip(first, second, strict=True)) == [(it, it) for it in first]


def test_weights_that_name_no_border_rule(run, tmp_path, cli):
    """Plain pycaffe refuses them too. An import stamps the rule that the prototxt names."""
    net = caffe_dcn.load(run).net
    stored = caffe_pb2.NetParameter.FromString((run / "initial.caffemodel").read_bytes())
    for layer in (it for it in stored.layer if it.type == "DeformableConvolution"):
        layer.deformable_convolution_param.ClearField("border")
    (unnamed := tmp_path / "unnamed.caffemodel").write_bytes(stored.SerializeToString())
    net.save_hdf5(str(hdf5 := tmp_path / "weights.h5"))
    shutil.copy(deploy := run / "deploy.prototxt", named := tmp_path / "named.prototxt")
    rule = "ZERO_PAD" if "ZERO_PAD" in deploy.read_text() else "ORIGINAL_2017"
    edit(named, rule, "ZERO_PAD")
    edit(deploy, f"border: {rule}", "")
    for path in (unnamed, hdf5):
        with pytest.raises(ValueError, match="border: ORIGINAL_2017"):
            caffe.Net(str(deploy), caffe.TEST, weights=str(path))
    cli("import", named, unnamed, "--out", tmp_path / "stamped")
    stamped = tmp_path / "stamped/snapshots/model_iter_0.caffemodel"
    caffe.Net(str(deploy), caffe.TEST, weights=str(stamped))
