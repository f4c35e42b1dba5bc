"""Detectors end to end: made, trained by Caffe, reloaded, scored and drawn."""

import json
import runpy
import shutil
import sys

import numpy as np
import pytest
from box_reference import iou
from PIL import Image
from places import PROJECT
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from synthetic import CLASSES, boxes_of, save, scene, voc_xml, write_coco_boxes, write_voc_boxes

import caffe_dcn
from caffe_dcn.cli import main
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2, read_prototxt


def cli(*arguments):
    main(list(map(str, arguments)))


def report(capsys, *arguments):
    capsys.readouterr()
    cli("evaluate", *arguments, "--json")
    return json.loads(capsys.readouterr().out)


def assert_finds_the_objects(model, seed, enlarged=1, **options):
    image, mask = (it.repeat(enlarged, 0).repeat(enlarged, 1) for it in scene(seed))
    found = model(image, min_score=0.05, **options)
    for name, box in boxes_of(mask).items():
        best = next(it for it in found if it.name == name)
        assert iou(best.box, box) > 0.6, (name, best, box)


@pytest.mark.parametrize("model", ["rpn", "faster-rcnn", "rfcn"])
def test_each_model_learns_four_images(trained_detector, model, capsys):
    run = trained_detector(model)
    loaded = caffe_dcn.load(run)
    for seed in range(4):
        assert_finds_the_objects(loaded, seed)
    assert_finds_the_objects(loaded, 0, enlarged=3)
    assert_finds_the_objects(loaded, 1, scales=[88, 96, 112], box_average=True)
    scores = report(capsys, run)
    assert scores["mAP@0.5"] > 95 and list(scores["classes"]) == CLASSES[1:]

    first = caffe.Net(
        str(run / "deploy.prototxt"), caffe.TEST, weights=str(run / "initial.caffemodel")
    )
    for name, blobs in loaded.net.params.items():
        moved = (blobs[0].data != first.params[name][0].data).any()
        assert moved != name.startswith(("bn", "scale", "conv1", "res2")), name


def test_the_head_runs_again_by_itself_on_other_regions(trained_detector):
    model = caffe_dcn.load(trained_detector("rfcn"))
    once, twice = (model(scene(0)[0], box_average=it) for it in (False, True))
    assert once[0].box != twice[0].box and model(scene(0)[0]) == once


def test_coco_results_score_alike_in_pycocotools(trained_detector, tmp_path, capsys):
    data, out = write_coco_boxes(tmp_path / "coco"), tmp_path / "results"
    scores = report(capsys, trained_detector("rfcn"), "--data", data, "--results", out)
    truth = COCO(data / "valid/_annotations.coco.json")
    scoring = COCOeval(truth, truth.loadRes(str(out / "detections_val.json")), "bbox")
    for stage in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        stage()
    assert scores["coco"]["AP"] == pytest.approx(100 * scoring.stats[0], abs=0.5)
    assert scores["coco"]["AP50"] > 95

    lines = (out / f"comp4_det_val_{CLASSES[2]}.txt").read_text().splitlines()
    image, _, *corners = lines[0].split()
    assert (
        image == "0" and iou(np.array(corners, float) - 1, boxes_of(scene(0)[1])[CLASSES[2]]) > 0.6
    )
    with pytest.raises(SystemExit, match="choose another --results"):
        cli("evaluate", trained_detector("rfcn"), "--data", data, "--results", out)


def test_no_detections_score_zero_and_write_empty_files(trained_detector, tmp_path, capsys):
    run = trained_detector("rfcn")
    model = caffe_dcn.load(run)
    model.net.params["rfcn_cls"][1].data[:49] = 1000
    model.net.save(str(tmp_path / "blind.caffemodel"))
    scores = report(capsys, run, "--weights", tmp_path / "blind.caffemodel", "--results", tmp_path)
    assert scores["mAP@0.5"] == scores["voc07"]["mAP@0.7"] == 0
    assert json.loads((tmp_path / "detections_val.json").read_text()) == []


def test_predict_writes_pictures_and_json(trained_detector, tmp_path):
    run, photos = trained_detector("rfcn"), tmp_path / "photos"
    save(scene(2)[0], photos / "a.png")
    save(np.zeros((1, 1), np.uint8), photos / "dot.PNG")
    for _ in range(2):  # its own files are replaced, and not taken for photos
        cli("predict", run, photos, "--out", photos)
    assert len(list(photos.iterdir())) == 6
    written = json.loads((photos / "a_detections.json").read_text())
    assert {it["class"] for it in written["detections"]} == set(CLASSES[1:])
    assert (
        Image.open(photos / "a_overlay.jpg").size
        == (written["width"], written["height"])
        == (80, 64)
    )

    (photos / "a_detections.json").write_text("[]")
    with pytest.raises(SystemExit, match=r"(?s)a_detections\.json is no earlier prediction"):
        cli("predict", run, photos / "a.png", "--out", photos)
    with pytest.raises(SystemExit, match="--crf does not apply to rfcn"):
        cli("predict", run, photos, "--out", tmp_path, "--crf")


def test_the_pycaffe_example(trained_detector, tmp_path, monkeypatch, capsys):
    run = trained_detector("rfcn")
    model, photo = caffe_dcn.load(run), save(scene(3)[0], tmp_path / "photo.png")
    monkeypatch.setattr(sys, "argv", ["", str(run), str(model.weights), str(photo)])
    capsys.readouterr()
    runpy.run_path(str(PROJECT / "scripts/detect_with_pycaffe.py"))
    printed = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    for name in CLASSES[1:]:
        box = next(json.loads(line[2]) for line in printed if line[0] == name)
        expected = next(it.box for it in model(photo) if it.name == name)
        assert box == pytest.approx(expected, abs=1)  # it prints whole pixels


def test_fixed_proposals_from_a_separate_rpn(overfit, tmp_path):
    data = write_voc_boxes(tmp_path / "data")
    rpn = overfit(data, tmp_path / "rpn", "rpn", "--iterations", 60, "--class-agnostic")
    cli("evaluate", rpn, "--data", data)
    run = overfit(
        data, tmp_path / "run", "rfcn", "--iterations", 250, "--proposals", rpn, "--plain"
    )
    shutil.rmtree(rpn)
    model = caffe_dcn.load(run)
    assert not any(name.startswith("rpn") for name in model.net.params)
    assert_finds_the_objects(model, 0)
    assert_finds_the_objects(model, 1, box_average=True)


@pytest.mark.parametrize(
    ("options", "convolutions", "poolings"),
    [
        ((), 3, 4),
        (["--plain"], 0, 0),
        (["--plain-pooling"], 3, 0),
        (["--deformable-layers", 0], 0, 4),
    ],
)
def test_convolution_and_pooling_switch_separately(
    new_run, tmp_path, options, convolutions, poolings
):
    run = new_run(write_voc_boxes(tmp_path / "data"), tmp_path / "run", *options, model="rfcn")
    types = [
        it.type for it in read_prototxt(caffe_pb2.NetParameter(), run / "train.prototxt").layer
    ]
    assert (types.count("DeformableConvolution"), types.count("DeformablePSROIPooling")) == (
        convolutions,
        poolings,
    )


def test_awkward_images_train_and_a_resumed_run_repeats(new_run, tmp_path):
    data = write_voc_boxes(tmp_path / "data")
    (data / "Annotations/0.xml").write_text(voc_xml([]))
    save(np.zeros((102, 1000), np.uint8), data / "JPEGImages/1.png")
    (data / "Annotations/1.xml").write_text(voc_xml([("speck", (3, 3, 4, 4))], (102, 1000)))
    run = new_run(data, tmp_path / "run", "--paper", "voc", "--short-side", 64, model="rfcn")
    solver = run / "solver.prototxt"
    solver.write_text(solver.read_text().replace("iter_size: 8", "iter_size: 2"))

    unbroken = caffe.get_solver(str(solver))
    unbroken.step(2)
    unbroken.snapshot()
    unbroken.step(2)
    resumed = caffe.get_solver(str(solver))
    resumed.restore(str(run / "snapshots/model_iter_2.solverstate"))
    resumed.step(2)
    for name, blobs in unbroken.net.params.items():
        assert np.isfinite(blobs[0].data).all()
        np.testing.assert_array_equal(resumed.net.params[name][0].data, blobs[0].data, name)


def test_options_of_other_models_are_refused(new_run, dataset, tmp_path):
    with pytest.raises(SystemExit, match="--anchor-sizes is for rpn, faster-rcnn, rfcn"):
        new_run(dataset, tmp_path / "run", "--anchor-sizes", "32,64")
    with pytest.raises(SystemExit, match="none of the known layouts for detection"):
        new_run(dataset, tmp_path / "run", model="rfcn")
