"""One rank of `mpirun caffe-dcn train`: a whole solver, which averages gradients with the others.

Caffe's data layers shard by rank, and only rank 0 logs and takes snapshots.
"""

import os
import signal
import sys
import time
from argparse import ArgumentParser
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from caffe_dcn.runtime.errors import DcnError

WORLD = MPI.COMM_WORLD
_BUFFER_VALUES = 1 << 24


class _StopAgreed(Exception):
    pass


class _Stopping:
    """A signal to any rank stops all of them after the same step."""

    def __init__(self) -> None:
        self._asked = self._agreed = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, lambda *_: setattr(self, "_asked", True))

    def agree(self) -> None:
        self._agreed = WORLD.allreduce(self._asked, MPI.LOR)

    def stop_if_agreed(self) -> None:
        if self._agreed:
            raise _StopAgreed


class _Averaging:
    """Gathers the gradients into a few large buffers, since each message costs a round trip."""

    def __init__(self, blobs: list[Any]) -> None:
        self._blobs = blobs
        self._ends = np.cumsum([blob.count for blob in blobs])
        self._all = np.empty(self._ends[-1], np.float32)
        self.seconds = 0.0

    def __call__(self) -> None:
        start = time.perf_counter()
        diffs: list[NDArray[np.float32]] = [blob.diff.reshape(-1) for blob in self._blobs]
        np.concatenate(diffs, out=self._all)
        for first in range(0, len(self._all), _BUFFER_VALUES):
            WORLD.Allreduce(MPI.IN_PLACE, self._all[first : first + _BUFFER_VALUES])
        for diff, total in zip(diffs, np.split(self._all, self._ends[:-1]), strict=True):
            np.multiply(total, 1 / WORLD.size, out=diff)
        self.seconds += time.perf_counter() - start


def _share_cores(machine: MPI.Comm) -> None:
    """OpenMP reads this as it loads, so it comes before Caffe is imported."""
    cores = os.sched_getaffinity(0)
    sharers = sum(bool(cores & theirs) for theirs in machine.allgather(cores))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(len(cores) // sharers, 1)))


def _own_gpu(machine: MPI.Comm, wanted: list[int]) -> int:
    from caffe_dcn.runtime.devices import usable_gpus

    gpus = usable_gpus(wanted)
    if machine.size > len(gpus):
        raise DcnError(f"this machine has {machine.size} ranks, but --gpu names {len(gpus)} GPUs")
    return gpus[machine.rank]


def _distinct_parameters(net: Any) -> list[Any]:
    """Layers that share weights have blobs of their own on the same memory."""
    return list({it.data.ctypes.data: it for blobs in net.params.values() for it in blobs}.values())


def _solve(solver_file: str, snapshot: str | None, on_gpu: bool) -> None:
    from caffe_dcn.runtime.pycaffe import caffe

    stopping = _Stopping()
    caffe.set_solver_count(WORLD.size)
    caffe.set_solver_rank(WORLD.rank)
    caffe.set_multiprocess(True)
    solver = caffe.get_solver(solver_file)
    solver.net.reuse_memory()
    if snapshot:
        solver.restore(snapshot)
    if len(set(WORLD.allgather(solver.iter))) > 1:
        raise DcnError("the ranks found different snapshots; they must share the run folder")
    parameters = _distinct_parameters(solver.net)
    for blob in parameters:
        WORLD.Bcast(blob.data)

    solver.add_callback(stopping.stop_if_agreed, stopping.agree)
    averaging = None
    if on_gpu and caffe.has_nccl():  # from GPU to GPU, in one buffer
        nccl = caffe.NCCL(solver, WORLD.bcast(caffe.NCCL.new_uid() if WORLD.rank == 0 else None))
        solver.add_callback(nccl)
        if solver.param.layer_wise_reduce:
            solver.net.after_backward(nccl)
    else:
        averaging = _Averaging(parameters)
        solver.add_callback(lambda: None, averaging)

    caffe.log(f"{WORLD.size} ranks, this one with {os.environ['OMP_NUM_THREADS']} threads")
    start = time.perf_counter()
    try:
        if WORLD.rank == 0:
            solver.solve()
        else:
            solver.step(solver.param.max_iter - solver.iter)
    except _StopAgreed:
        if WORLD.rank == 0:
            solver.snapshot()
    if averaging:
        total = time.perf_counter() - start
        caffe.log(f"Averaging gradients took {averaging.seconds:.2f} s of {total:.2f} s")


def main() -> None:
    parser = ArgumentParser()  # with the flags of `caffe train`
    parser.add_argument("-solver", required=True)
    parser.add_argument("-snapshot")
    parser.add_argument("-gpu", type=lambda text: list(map(int, text.split(","))))
    arguments = parser.parse_args()
    machine = WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    _share_cores(machine)
    from caffe_dcn.runtime.devices import running_on

    on_gpu = arguments.gpu is not None
    with running_on(_own_gpu(machine, arguments.gpu) if on_gpu else None):
        _solve(arguments.solver, arguments.snapshot, on_gpu)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        print(f"Error on rank {WORLD.rank}: {error}", file=sys.stderr, flush=True)
        WORLD.Abort(1)  # or the others would wait for this one for ever
