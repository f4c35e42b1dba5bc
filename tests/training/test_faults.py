"""Training survives a kill, a full disk and a long run, and what it stored keeps opening."""

import os
import random
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from places import STORED
from run_tools import edit, snapshots
from synthetic import save, scene, voc_xml, write_voc_boxes

import caffe_dcn
from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.pycaffe import caffe


@pytest.fixture
def tiny_run(tmp_path):
    """A segmenter of a thousand weights, stopped at iteration 2 of 4."""
    return shutil.copytree(STORED / "segmenter", tmp_path / "run")


def train(run, **options):
    return subprocess.run(["caffe-dcn", "train", run], capture_output=True, text=True, **options)


@pytest.mark.parametrize("kind", ["segmenter", "detector"])
def test_runs_of_format_1_predict_score_and_resume(kind, tmp_path, cli):
    run = shutil.copytree(STORED / kind, tmp_path / "run")
    model, expected = caffe_dcn.load(run), np.load(STORED / f"{kind}.npy")
    photo = np.arange(20 * 24 * 3).reshape(20, 24, 3).astype(np.uint8)
    if kind == "segmenter":
        np.testing.assert_allclose(model.probabilities(photo), expected, atol=1e-4)
    else:
        np.testing.assert_allclose([it.box for it in model(photo, 0, limit=3)], expected, atol=0.01)
    assert "niebieski żuk" in cli("evaluate", run, "--split", "train")
    assert "Trained for 4 iterations" in cli("train", run)
    assert "model_iter_2.solverstate" in (run / "train.log").read_text()


def test_the_newest_snapshot_outlives_fifty_kills(tiny_run):
    """It takes a snapshot at each step, so that most kills fall into the writing of one."""
    edit(solver := tiny_run / "solver.prototxt", "max_iter: 4", "max_iter: 1000000")
    edit(solver, "snapshot: 500", "snapshot: 1")
    edit(solver, "base_lr: 0.001", "base_lr: 1e-9")
    moments, run, reached = random.Random(0), Run.open(tiny_run), 2
    for _ in range(50):
        state = run.newest_weights().with_suffix(".solverstate")
        command = ["caffe", "train", "-solver", solver, "-snapshot", state]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            assert any(b"] Saved " in line for line in process.stderr)
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
        assert caffe_dcn.load(tiny_run)(scene(0)[0]).shape == (64, 80)
        before, reached = reached, max(run.snapshots(".caffemodel"))
        assert reached > before
    edit(solver, "max_iter: 1000000", f"max_iter: {reached + 2}")
    assert train(tiny_run).returncode == 0
    assert not list(tiny_run.glob("snapshots/.model_iter*"))


def test_a_solver_state_without_its_weights_is_passed_over(tiny_run):
    shutil.copy(*(tiny_run / f"snapshots/model_iter_{it}.solverstate" for it in (2, 3)))
    assert "Trained for 4 iterations" in train(tiny_run).stdout


def test_a_full_disk_spares_the_last_snapshot(tiny_run):
    command = ["caffe", "train", "-solver", tiny_run / "solver.prototxt", "-snapshot"]
    failed = subprocess.run(
        [*command, tiny_run / "snapshots/model_iter_2.solverstate"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        restore_signals=False,  # Python ignores SIGXFSZ, so that a write fails as on a full disk
        capture_output=True,
        text=True,
        env=os.environ | {"GLOG_logtostderr": "1"},
    )
    assert failed.returncode == 1 and "cannot write" in failed.stderr.splitlines()[-1]
    assert Run.open(tiny_run).newest_weights().stem == "model_iter_2"
    assert train(tiny_run).returncode == 0
    assert len(snapshots(tiny_run)) == 4


def test_memory_stays_flat_over_2000_steps_of_changing_sizes(new_run, tmp_path):
    data, sizes = write_voc_boxes(tmp_path / "data"), np.random.default_rng(0)
    for index in range(40):
        size = sizes.integers(40, 120, 2)
        save(scene(index, *size)[0], data / f"JPEGImages/{index}.png")
        (data / f"Annotations/{index}.xml").write_text(voc_xml([("a", (3, 3, 35, 30))], size))
    (data / "ImageSets/Main/train.txt").write_text("\n".join(map(str, range(40))))
    run = shutil.copytree(
        STORED / "detector", tmp_path / "run", ignore=shutil.ignore_patterns("data")
    )
    shutil.move(new_run(data, tmp_path / "other", model="rfcn") / "data", run)
    edit(run / "train.prototxt", "mirror: true", "mirror: true min_scale: 0.5 max_scale: 1.5")
    edit(run / "solver.prototxt", "base_lr: 0.001", "base_lr: 1e-9")
    solver, resident = caffe.get_solver(str(run / "solver.prototxt")), []
    for steps in (500, 1500):
        solver.step(steps)
        resident.append(
            int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        )
    assert resident[1] - resident[0] < 5e6
