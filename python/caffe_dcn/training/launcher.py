"""Runs `caffe train` on a run folder, from its newest snapshot, with a progress bar."""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from caffe_dcn.runs.run import Run
from caffe_dcn.runtime.devices import usable_gpus
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import caffe_pb2, read_prototxt
from caffe_dcn.runtime.run_files import LOG, LOSS_CURVE, SNAPSHOT_PREFIX, SOLVER
from caffe_dcn.training.loss_curve import draw_loss_curve, parse_loss

_ERROR_LINE = re.compile(r"(?:(?:[EF]\d{4}|\[libprotobuf ERROR).*?\] |(?=Error on rank))(.*)")
_MPI_RANK, _MPI_SIZE = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"


def train(run: Run, gpus: list[int] | None = None) -> tuple[int, int]:
    """Returns the iteration reached, and the one at which training is complete.

    An empty list of GPUs means all. Under mpirun, only rank 0 returns.
    """
    if not (run.folder / SOLVER).exists():
        raise DcnError(f"{run.folder} has no {SOLVER}. To train it on, give it to new --weights.")
    solver = read_prototxt(caffe_pb2.SolverParameter(), run.folder / SOLVER)
    if solver.snapshot_prefix != SNAPSHOT_PREFIX:
        raise DcnError(f'{run.folder / SOLVER} must keep snapshot_prefix: "{SNAPSHOT_PREFIX}"')
    gpus = None if gpus is None else usable_gpus(gpus)
    if int(os.environ.get(_MPI_RANK, 0)) > 0:
        if _newest_iteration(run) >= solver.max_iter:
            sys.exit()
        command, _ = _command(run, gpus)
        os.execv(command[0], tuple(command))
    if _newest_iteration(run) < solver.max_iter:
        _run_caffe(run, gpus, solver.max_iter)
    return _newest_iteration(run), solver.max_iter


def _newest_iteration(run: Run) -> int:
    return max(run.snapshots(".caffemodel"), default=0)


def _trainer() -> list[str | Path]:
    if int(os.environ.get(_MPI_SIZE, 1)) == 1:
        return [Path(sysconfig.get_path("scripts"), "caffe"), "train"]
    if not importlib.util.find_spec("mpi4py"):
        raise DcnError("training under mpirun needs mpi4py; run scripts/setup.sh mpi")
    return [sys.executable, "-P", "-m", "caffe_dcn.training.data_parallel"]


def _command(run: Run, gpus: list[int] | None) -> tuple[list[str | Path], int]:
    """The command line, and the iteration that it starts at."""
    command = [*_trainer(), "-solver", (run.folder / SOLVER).absolute()]
    if gpus:
        command += ["-gpu", ",".join(map(str, gpus))]
    states = run.snapshots(".solverstate")
    if whole := states.keys() & run.snapshots(".caffemodel").keys():
        return [*command, "-snapshot", states[max(whole)].absolute()], max(whole)
    if _newest_iteration(run):
        raise DcnError(
            f"{run.folder} has trained weights but no .solverstate to resume from. "
            "To start again from the beginning, move them away first."
        )
    return command, 0


def _run_caffe(run: Run, gpus: list[int] | None, iterations: int) -> None:
    command, start = _command(run, gpus)
    errors = []
    with (
        (run.folder / LOG).open("a", buffering=1, encoding="utf-8") as log,
        tqdm(desc="Training", initial=start, total=iterations, unit="step", disable=None) as bar,
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"GLOG_logtostderr": "1", "GLOG_minloglevel": "0"},
        ) as process,
        _stopping_gently(process),
    ):
        for line in process.stderr or ():
            log.write(line)
            if error := _ERROR_LINE.match(line):
                errors.append(error[1])
            if point := parse_loss(line):
                bar.set_postfix(loss=f"{point.loss:.3f}", refresh=False)
                bar.update(point.iteration - bar.n)
            elif "] Saved " in line:
                draw_loss_curve(run.folder / LOG, run.folder / LOSS_CURVE)
        if process.wait() == 0:
            bar.update(_newest_iteration(run) - bar.n)
    if process.returncode:
        heading = f"caffe train failed with status {process.returncode}; see {run.folder / LOG}"
        raise DcnError.listing(heading, errors)


@contextmanager
def _stopping_gently(process: subprocess.Popen[str]) -> Iterator[None]:
    """On SIGINT Caffe finishes its step and takes a snapshot, so we wait for it."""
    previous = {
        number: signal.signal(number, lambda *_: process.send_signal(signal.SIGINT))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
