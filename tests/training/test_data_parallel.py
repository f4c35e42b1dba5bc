"""Training on several ranks under mpirun."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from run_tools import edit, snapshots
from synthetic import write_voc_boxes

import caffe_dcn
from caffe_dcn.cli import main
from caffe_dcn.weights.caffemodel import read_caffemodel, weights_of

# Containers often run as root, on one core or two, and with no right to read another's memory.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_btl": "self,vader",
}


@contextmanager
def two_ranks(run):
    command = [
        "mpirun",
        "-n",
        "2",
        "--oversubscribe",
        "--bind-to",
        "none",
        "caffe-dcn",
        "train",
        run,
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | ENVIRONMENT, **pipes) as job:
        try:
            yield job
        finally:
            job.terminate()


def train_on_two_ranks(run):
    with two_ranks(run) as job:
        output = job.communicate(timeout=120)[0]
    return job.returncode, output


def trainers(run):
    """The process of each rank."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            command, variables = ((folder / it).read_bytes() for it in ("cmdline", "environ"))
        except OSError:
            continue
        if b"data_parallel" in command and bytes(run) in command:
            found[int(b"OMPI_COMM_WORLD_RANK=1\0" in variables)] = int(folder.name)
    return found


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def learned(run, iteration):
    """How far each layer's first blob has moved."""
    files = "initial", f"snapshots/model_iter_{iteration}"
    first, last = (weights_of(read_caffemodel(run / f"{it}.caffemodel")) for it in files)
    return {name: last[name][0] - first[name][0] for name in first}


@pytest.fixture
def endless_run(new_run, dataset, tmp_path):
    run = new_run(dataset, tmp_path / "run", "--iterations", 20)
    edit(run / "solver.prototxt", "max_iter: 20", "max_iter: 100000")
    edit(run / "solver.prototxt", "snapshot: 500", "snapshot: 5")
    return run


@pytest.mark.parametrize(
    ("model", "options", "setting"),
    [
        ("deeplab", [], ""),
        ("deeplab-v2", ["--multi-scale"], "iter_size: 2 share_iter_size: true"),  # shared weights
        ("rfcn", [], ""),  # random choices
    ],
)
def test_two_ranks_learn_what_iter_size_two_does(
    new_run, dataset, tmp_path, model, options, setting
):
    data = write_voc_boxes(tmp_path / "boxes") if model == "rfcn" else dataset
    alone = new_run(data, tmp_path / "alone", "--iterations", 3, *options, model=model)
    edit(alone / "solver.prototxt", "clip_gradients: 5.0", "clip_gradients: 0.5")
    together = shutil.copytree(alone, tmp_path / "together")
    edit(alone / "solver.prototxt", "display:", "iter_size: 2 display:")
    edit(together / "solver.prototxt", "display:", f"{setting} display:")
    main(["train", str(alone)])
    status, output = train_on_two_ranks(together)
    assert status == 0 and output.count("Trained for 3 iterations") == 1, output

    log = (together / "train.log").read_text()
    assert "Gradient clipping" in log and "Averaging gradients took" in log
    expected, actual = learned(alone, 3), learned(together, 3)
    largest = max(np.abs(it).max() for it in expected.values())
    assert largest > 1e-5
    for name, change in expected.items():
        np.testing.assert_allclose(actual[name], change, 0, 1e-3 * largest, err_msg=name)


@pytest.mark.parametrize("rank", [0, 1])
def test_killing_a_rank_ends_the_job_and_training_goes_on(endless_run, rank):
    with two_ranks(endless_run) as job:
        wait_for(
            lambda: job.poll() is not None or list(endless_run.glob("snapshots/m*.caffemodel"))
        )
        os.kill(trainers(endless_run)[rank], signal.SIGKILL)
        job.communicate(timeout=60)
    assert job.returncode != 0
    wait_for(lambda: not trainers(endless_run))

    reached = int(caffe_dcn.load(endless_run).weights.stem.split("_")[-1])
    edit(endless_run / "solver.prototxt", "max_iter: 100000", f"max_iter: {reached + 2}")
    assert f"Trained for {reached + 2} iterations" in train_on_two_ranks(endless_run)[1]
    assert train_on_two_ranks(endless_run)[0] == 0  # with nothing left to do


def test_a_signal_to_mpirun_stops_all_ranks_with_a_snapshot(endless_run):
    edit(endless_run / "solver.prototxt", "snapshot: 5", "snapshot: 100000")
    log = endless_run / "train.log"
    with two_ranks(endless_run) as job:
        wait_for(lambda: job.poll() is not None or (log.exists() and "loss = " in log.read_text()))
        job.send_signal(signal.SIGUSR1)
        assert "The same command resumes" in job.communicate(timeout=60)[0]
    assert [name.split(".")[1] for name in snapshots(endless_run)] == ["caffemodel", "solverstate"]


def test_divergence_ends_the_job_before_any_rank_steps(endless_run):
    edit(endless_run / "solver.prototxt", "base_lr: 0.003", "base_lr: 1e30")
    edit(endless_run / "solver.prototxt", "snapshot: 5", "snapshot: 1")
    status, output = train_on_two_ranks(endless_run)
    assert status != 0 and "nan at iteration 1," in output
    assert not list(endless_run.glob("snapshots/model_iter_2.*"))
