"""Prints the peak memory, in MB, of a fresh process that runs a workload's folder.

Usage: python network_memory.py FOLDER ours|torch train|deploy
"""

import pickle
import re
import sys
from pathlib import Path


def main(folder: str, library: str, phase: str) -> None:
    if library == "torch":
        from torch_twin import TorchTwin

        with Path(folder, f"{phase}.graph").open("rb") as file:
            twin = TorchTwin(pickle.load(file))
        for _ in range(2):
            twin.step() if phase == "train" else twin.infer()
    else:
        from caffe_dcn.runtime.pycaffe import caffe

        solver = caffe.get_solver(f"{folder}/solver.prototxt") if phase == "train" else None
        net = solver.net if solver else caffe.Net(f"{folder}/deploy.prototxt", caffe.TEST)
        net.copy_from(f"{folder}/initial.caffemodel")
        net.reuse_memory()
        for _ in range(2):
            solver.step(1) if solver else net.forward()
    # Not getrusage, whose peak starts at the parent's.
    print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
