"""Making a run folder and training it."""

import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from run_tools import caffe_train, edit, snapshots
from synthetic import save

from caffe_dcn.cli import main
from caffe_dcn.runtime.pycaffe import caffe
from caffe_dcn.weights.caffemodel import read_caffemodel, weights_of


@pytest.fixture
def run(new_run, dataset, tmp_path):
    return new_run(dataset, tmp_path / "run", "--iterations", 20)


def test_offsets_learn_while_frozen_layers_stay(trained_run):
    before = weights_of(read_caffemodel(trained_run / "initial.caffemodel"))
    after = weights_of(read_caffemodel(trained_run / "snapshots/model_iter_150.caffemodel"))
    moved = {
        name
        for name in before
        if not all(map(np.array_equal, before[name], after[name], strict=True))
    }
    assert moved == {
        name for name in before if name.startswith(("res3", "res4", "res5", "fc6", "score"))
    }
    offsets = [name for name in before if name.endswith("_offset")]
    assert len(offsets) == 3 and not any(blob.any() for name in offsets for blob in before[name])
    assert (trained_run / "loss.png").stat().st_size > 1000


@pytest.mark.parametrize("tool", ["caffe", "caffe-dcn"])
def test_a_moved_run_resumes_exactly(run, tmp_path, tool):
    edit(run / "solver.prototxt", "snapshot: 500", "snapshot: 10")
    assert caffe_train(run).returncode == 0
    last = "snapshots/model_iter_20"
    uninterrupted = weights_of(read_caffemodel(run / f"{last}.caffemodel"))
    for suffix in (".caffemodel", ".solverstate"):
        (run / f"{last}{suffix}").unlink()

    moved = shutil.move(run, tmp_path / 'moved, "twice" ż')
    if tool == "caffe":
        assert (
            caffe_train(
                moved, "-snapshot", moved / "snapshots/model_iter_10.solverstate"
            ).returncode
            == 0
        )
    else:
        main(["train", str(moved)])
    resumed = weights_of(read_caffemodel(moved / f"{last}.caffemodel"))
    assert all(
        all(map(np.array_equal, resumed[name], uninterrupted[name], strict=True))
        for name in resumed
    )


@pytest.mark.parametrize(
    ("setting", "first"), [("", [0.00075, 0.0015, 0.00225, 0.003]), ("warmup_lr: 1e-4", [1e-4] * 4)]
)
def test_the_rate_warms_up(run, setting, first):
    edit(run / "solver.prototxt", "warmup_iter: 2", f"warmup_iter: 4 {setting}")
    edit(run / "solver.prototxt", "display: 10", "display: 1")
    edit(run / "solver.prototxt", "max_iter: 20", "max_iter: 6")
    edit(run / "solver.prototxt", '"poly"', '"fixed"')
    lines = caffe_train(run).stderr.splitlines()
    rates = [float(line.split("lr = ")[1]) for line in lines if ", lr = " in line]
    assert rates == pytest.approx([*first, 0.003, 0.003])


def test_pycaffe_steps_the_same_solver_under_a_path_with_a_comma(run, tmp_path):
    solver = caffe.get_solver(str(shutil.move(run, tmp_path / "a, b") / "solver.prototxt"))
    solver.step(2)
    assert solver.iter == 2 and 0 < solver.net.blobs["loss"].data < 2


def test_divergence_stops_training_and_spares_the_snapshots(run):
    edit(run / "solver.prototxt", "base_lr: 0.003", "base_lr: 1e30")
    edit(run / "solver.prototxt", "snapshot: 500", "snapshot: 1")
    with pytest.raises(SystemExit, match="nan at iteration 1, in 'loss';"):
        main(["train", str(run)])
    assert snapshots(run) == ["model_iter_1.caffemodel", "model_iter_1.solverstate"]


def test_caffe_train_lists_layers_left_without_weights(run):
    model = read_caffemodel(run / "initial.caffemodel")
    for layer in model.layer:
        layer.name += "_" * (layer.name in ("bn3a_branch1", "res5b_branch2b", "fc6"))
    (run / "initial.caffemodel").write_bytes(model.SerializeToString())
    process = caffe_train(run)
    assert process.returncode == 1
    assert process.stderr.endswith("no weight_filler: bn3a_branch1, res5b_branch2b\n")


def test_ctrl_c_takes_a_snapshot_and_a_second_training_is_refused(run):
    edit(run / "solver.prototxt", "max_iter: 20", "max_iter: 100000")
    log = run / "train.log"
    with subprocess.Popen(
        ["caffe-dcn", "train", run], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            while process.poll() is None and not (log.exists() and "loss = " in log.read_text()):
                time.sleep(0.05)
            with pytest.raises(SystemExit, match="being trained already"):
                main(["train", str(run)])
            assert caffe_train(run).stderr.endswith("is being trained already\n")
        finally:
            process.send_signal(signal.SIGINT)
        assert "The same command resumes" in process.communicate()[0]
    assert [name.split(".")[1] for name in snapshots(run)] == ["caffemodel", "solverstate"]


def test_train_does_not_start_over_unasked(run):
    (run / "snapshots").mkdir()
    (run / "snapshots/model_iter_10.caffemodel").write_text("precious")
    with pytest.raises(SystemExit, match=r"no \.solverstate to resume from"):
        main(["train", str(run)])


def test_starting_over_keeps_the_earlier_attempt(run):
    assert caffe_train(run).returncode == 0
    earlier = (run / "snapshots/model_iter_20.caffemodel").read_bytes()
    edit(run / "solver.prototxt", "max_iter: 20", "max_iter: 2")
    assert caffe_train(run).returncode == 0
    assert snapshots(run) == [
        "model_earlier_1",
        "model_iter_2.caffemodel",
        "model_iter_2.solverstate",
    ]
    assert (run / "snapshots/model_earlier_1/model_iter_20.caffemodel").read_bytes() == earlier


def test_new_never_overwrites(run, new_run, dataset):
    with pytest.raises(SystemExit, match="exists already"):
        new_run(dataset, run)


def test_new_reports_both_splits_and_leaves_nothing(new_run, dataset, tmp_path):
    (dataset / "images/1.png").unlink()
    (dataset / "images/7.png").unlink()
    with pytest.raises(SystemExit, match=r"(?s)1\.png: No such file.*7\.png: No such file"):
        new_run(dataset, tmp_path / "run")
    assert list(tmp_path.iterdir()) == [dataset]


def test_black_and_white_masks_are_not_learned_as_one_class(new_run, dataset, tmp_path):
    for path in dataset.glob("masks/*"):
        save(255 * np.eye(64, 80, dtype=np.uint8), path)
    with pytest.raises(SystemExit, match="fewer than two classes"):
        new_run(dataset, tmp_path / "run")
