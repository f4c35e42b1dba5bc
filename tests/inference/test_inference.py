"""evaluate, predict and caffe_dcn.load on a trained run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from places import PROJECT
from synthetic import CLASSES, save, scene

import caffe_dcn
from caffe_dcn.cli import main
from caffe_dcn.evaluation.confusion import Confusion
from caffe_dcn.weights.caffemodel import read_caffemodel

SCRIPTS = PROJECT / "scripts"


@pytest.fixture(scope="module")
def model(trained_run):
    return caffe_dcn.load(str(trained_run))


def cli(*arguments):
    main(list(map(str, arguments)))


def test_iou_pools_all_images_and_skips_ignored_pixels():
    confusion = Confusion(4)
    confusion.add(np.array([0, 0, 1, 255], np.uint8), np.array([0, 1, 1, 3], np.uint8))
    confusion.add(np.array([1, 1, 0], np.uint8), np.array([1, 2, 0], np.uint8))
    assert confusion.iou() == [pytest.approx(200 / 3), 50, 0, None]


def test_evaluate_scores_the_stored_split_as_the_original(trained_run, capsys):
    reports = []
    for options in ([], ["--data", trained_run.parent / "data"]):
        cli("evaluate", trained_run, "--json", *options)
        reports.append(json.loads(capsys.readouterr().out))
    assert reports[0] == reports[1]
    assert list(reports[0]["classes"]) == CLASSES
    assert reports[0]["mIoU"] == pytest.approx(np.mean([*reports[0]["classes"].values()]))
    assert reports[0]["mIoU"] > 70


def test_evaluate_refuses_other_classes_and_unknown_splits(trained_run, dataset):
    (dataset / "classes.txt").write_text("x\ny\nz")
    with pytest.raises(SystemExit, match="has the classes"):
        cli("evaluate", trained_run, "--data", dataset)
    with pytest.raises(SystemExit, match="no split 'test', only: train, val"):
        cli("evaluate", trained_run, "--split", "test")


@pytest.mark.parametrize("size", [(366, 500), (700, 900), (33, 41)])
def test_masks_are_aligned_at_the_images_own_size(model, size):
    image, truth = scene(9, *size)
    mask, probabilities = model(image), model.probabilities(image)
    assert mask.shape == size and (mask == truth).mean() > 0.8
    assert (probabilities.argmax(0) == mask).mean() > 0.98
    np.testing.assert_allclose(probabilities.sum(0), 1, atol=1e-5)


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (2000, 3)])
def test_extreme_sizes(model, size):
    assert model(np.zeros((*size, 3), np.uint8)).shape == size


def test_the_model_takes_files_and_pictures_but_no_other_arrays(model, tmp_path):
    image = scene(9)[0]
    expected = model(image)
    assert np.array_equal(model(save(image, tmp_path / "a.png")), expected)
    assert np.array_equal(model(Image.fromarray(image).convert("RGBA")), expected)
    with pytest.raises(caffe_dcn.DcnError, match="uint8 RGB image, got"):
        model(image / 255)


def test_predict_beside_the_photos_twice(model, trained_run, tmp_path):
    image = scene(9)[0]
    save(image, tmp_path / "a.bmp")
    save(image[:50], tmp_path / "a.png")
    for _ in range(2):
        cli("predict", trained_run, tmp_path, "--out", tmp_path)
    names = {"a.bmp", "a.png", "a_mask.png", "a_overlay.jpg", "a-2_mask.png", "a-2_overlay.jpg"}
    assert {path.name for path in tmp_path.iterdir()} == names
    with Image.open(tmp_path / "a_mask.png") as mask:
        assert np.array_equal(mask, model(image))


def test_predict_spares_the_users_own_masks(trained_run, tmp_path):
    image, mask = scene(9)
    save(mask, tmp_path / "a_mask.png")
    with pytest.raises(SystemExit, match=r"a_mask\.png is no earlier prediction"):
        cli("predict", trained_run, save(image, tmp_path / "a.png"), "--out", tmp_path)
    assert np.array_equal(Image.open(tmp_path / "a_mask.png"), mask)


def test_predict_goes_on_past_a_bad_file(trained_run, tmp_path):
    (tmp_path / "a.jpg").write_text("no picture")
    save(scene(9)[0], tmp_path / "b.png")
    with pytest.raises(SystemExit, match=r"a\.jpg: cannot identify"):
        cli("predict", trained_run, tmp_path, "--out", tmp_path / "out")
    assert (tmp_path / "out/b_mask.png").exists()


def test_partial_or_damaged_weights_are_refused(model, trained_run, tmp_path):
    partial, file = read_caffemodel(model.weights), tmp_path / "odd.caffemodel"
    layers = {layer.name: layer for layer in partial.layer}
    layers["res5b_branch2b_offset"].name = "renamed"
    layers["score"].blobs[1].data.pop()
    file.write_bytes(partial.SerializeToString())
    with pytest.raises(
        caffe_dcn.DcnError, match=r"res5b_branch2b_offset: no weights\n  score: needs"
    ):
        caffe_dcn.load(trained_run, file)
    file.write_bytes(model.weights.read_bytes()[:100_000])
    with pytest.raises(caffe_dcn.DcnError, match="as a caffemodel"):
        caffe_dcn.load(trained_run, file)


def test_untrained_future_and_absent_runs_are_explained(trained_run, tmp_path):
    with pytest.raises(caffe_dcn.DcnError, match="not a run folder"):
        caffe_dcn.load(tmp_path)
    manifest = Path(shutil.copy(trained_run / "run.json", tmp_path))
    with pytest.raises(caffe_dcn.DcnError, match="no snapshot yet"):
        caffe_dcn.load(tmp_path)
    manifest.write_text('{"format_version": 2}')
    with pytest.raises(caffe_dcn.DcnError, match="needs a newer caffe-dcn"):
        caffe_dcn.load(tmp_path)


def test_the_pycaffe_example_agrees(model, trained_run, tmp_path):
    photo = save(scene(9, 100, 130)[0], tmp_path / "photo.png")
    example = [sys.executable, SCRIPTS / "segment_with_pycaffe.py"]
    subprocess.run([*example, trained_run, model.weights, photo, tmp_path / "mask.png"], check=True)
    with Image.open(tmp_path / "mask.png") as mask:
        assert (np.asarray(mask) == model(photo)).mean() > 0.99
