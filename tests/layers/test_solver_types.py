"""What every type of solver has: warm-up, whole snapshots, exact resumption and a named loss."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from places import STORED
from run_tools import caffe_train, edit, snapshots

from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.pycaffe import caffe

TYPES = ["FineTune", "SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"]


@pytest.fixture
def run(tmp_path):
    """A tiny detector, which draws regions at random."""
    ignored = shutil.ignore_patterns("snapshots")
    run = shutil.copytree(STORED / "detector", tmp_path / "run", ignore=ignored)
    edit(run / "solver.prototxt", "snapshot: 500", "snapshot: 2")
    return run


def set_type(run, kind):
    edit(run / "solver.prototxt", '"FineTune"', f'"{kind}"')
    if kind in ("AdaGrad", "RMSProp"):
        edit(run / "solver.prototxt", "momentum: 0.9", "")


def solver_of(run):
    return caffe.get_solver(str(run / "solver.prototxt"))


def weights(solver):
    return np.concatenate([it.data.ravel() for blobs in solver.net.params.values() for it in blobs])


@pytest.mark.parametrize("form", ["BINARYPROTO", "HDF5"])
@pytest.mark.parametrize("kind", TYPES)
def test_a_moved_run_resumes_exactly(run, kind, form):
    set_type(run, kind)
    edit(run / "solver.prototxt", "max_iter: 4", f"max_iter: 4 snapshot_format: {form}")
    edit(run / "train.prototxt", 'name: "offset"', 'name: "offset" offset_rate: 0.1')
    (unbroken := solver_of(run)).solve()
    moved = run.rename(run.with_name("moved, once"))
    resumed = solver_of(moved)
    resumed.restore(str(next(moved.glob("snapshots/model_iter_2.solverstate*"))))
    assert (weights(resumed) != weights(unbroken)).any()
    resumed.step(2)
    np.testing.assert_array_equal(weights(resumed), weights(unbroken))


@pytest.mark.parametrize("kind", TYPES)
def test_the_first_step_is_warmed_up(run, kind):
    set_type(run, kind)
    edit(run / "solver.prototxt", "base_lr: 0.001", "base_lr: 0.5")
    steps = []
    for warmup in ("", "warmup_iter: 4"):
        edit(run / "solver.prototxt", "max_iter: 4", f"max_iter: 4 {warmup}")
        before = weights(solver := solver_of(run))
        solver.step(1)
        steps.append(np.linalg.norm(weights(solver) - before))
    assert steps[0] == pytest.approx(4 * steps[1], 0.01)


@pytest.mark.parametrize("kind", TYPES)
def test_the_loss_that_is_not_finite_is_named(run, kind):
    set_type(run, kind)
    (solver := solver_of(run)).net.params["rfcn_bbox"][1].data[...] = np.nan
    with pytest.raises(RuntimeError, match="nan at iteration 0, in 'loss_bbox';"):
        solver.step(1)


def test_a_snapshot_without_its_weights_is_not_resumed(run):
    solver_of(run).solve()
    (run / "snapshots/model_iter_2.caffemodel").write_bytes(b"")
    with pytest.raises(ValueError, match=r"model_iter_2\.caffemodel has no weights"):
        solver_of(run).restore(str(run / "snapshots/model_iter_2.solverstate"))
    with pytest.raises(ValueError, match="holds no layers"):
        solver_of(run).net.copy_from(str(run / "snapshots/model_iter_2.caffemodel"))
    set_type(run, "Adam")
    with pytest.raises(ValueError, match="not a solver state of this network and type"):
        solver_of(run).restore(str(run / "snapshots/model_iter_4.solverstate"))


def test_finished_weights_stay_until_a_second_attempt_has_finished(run):
    solver_of(run).solve()
    finished = (newest := Run.open(run).newest_weights()).read_bytes()
    edit(run / "solver.prototxt", "base_lr: 0.001", "base_lr: 0.002")
    solver_of(run).step(3)
    assert Run.open(run).newest_weights().read_bytes() == finished

    waiting = run / "snapshots/model_unfinished_1/model_iter_2.solverstate"
    second = waiting.read_bytes()
    assert caffe_train(run, "-snapshot", waiting).returncode == 0
    assert newest.read_bytes() != finished
    assert (run / "snapshots" / waiting.name).read_bytes() == second
    assert (run / "snapshots/model_earlier_1" / newest.name).read_bytes() == finished
    assert len(snapshots(run)) == 5


def test_a_folder_whose_name_is_not_utf8(run, cli):
    run = run.rename(run.with_name(os.fsdecode(b"r\xe9seau")))
    subprocess.run(["caffe-dcn", "train", run], check=True, capture_output=True)
    assert '"images"' in cli("evaluate", run, "--split", "train", "--json")
