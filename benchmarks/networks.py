"""Checks whole networks against twins in other libraries, then times them. Prints Markdown.

Usage: .venv/bin/python benchmarks/networks.py
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import network_memory
import numpy as np
from measuring import check, median_ms, print_heading, print_row
from network_graph import Graph, read_graph
from network_workloads import WORKLOADS, Workload
from runtimes import onnx_runtime_model, open_vino_model
from torch_twin import TorchTwin

from caffe_dcn.exporting.network import onnx_model
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2, read_prototxt
from caffe_dcn.runtime.wiring import unread

COLUMNS = (
    *("Network", "Step", "Engine off", "PyTorch", "Inference", "Engine off", "PyTorch"),
    *("Maps only", "ONNX Runtime", "OpenVINO", "MB in training", "MB in inference"),
)


def loaded(folder: Path, phase: str, engine: str = "on") -> tuple[Any, Any]:
    """The network after one pass, and for training its solver."""
    os.environ["CAFFE_DCN_ENGINE"] = engine
    solver = caffe.get_solver(str(folder / run_files.SOLVER)) if phase == "train" else None
    net = solver.net if solver else caffe.Net(str(folder / run_files.DEPLOY_NET), caffe.TEST)
    del os.environ["CAFFE_DCN_ENGINE"]
    net.copy_from(str(folder / run_files.INITIAL_WEIGHTS))
    if not solver:
        data = net.blobs["data"].data
        data[...] = np.random.default_rng(0).normal(0, 50, data.shape)
    net.forward()
    return net, solver


def checked_graph(work: Workload, folder: Path, phase: str, net: Any) -> Graph:
    definition = read_prototxt(caffe_pb2.NetParameter(), folder / f"{phase}.prototxt")
    graph = read_graph(definition, net, fold=phase == "deploy")
    (folder / f"{phase}.graph").write_bytes(pickle.dumps(graph))
    theirs = TorchTwin(pickle.loads(pickle.dumps(graph))).infer(keep=(work.checked,))
    check(f"PyTorch's {work.checked}", net.blobs[work.checked].data, theirs[work.checked].numpy())
    return graph


def training_ms(work: Workload, folder: Path, rounds: int) -> list[float]:
    net, solver = loaded(folder, "train")
    twin = TorchTwin(checked_graph(work, folder, "train", net))
    stock = loaded(folder, "train", "off")[1]
    net.reuse_memory()
    steps = {"ours": lambda: solver.step(1), "off": lambda: stock.step(1), "torch": twin.step}
    for step in steps.values():  # the first allocates
        step()
    return list(median_ms(steps, rounds).values())


def inference_ms(work: Workload, folder: Path, rounds: int) -> list[float]:
    net, stock = (loaded(folder, "deploy", engine)[0] for engine in ("on", "off"))
    check("Caffe's own layers", net.blobs[work.checked].data, stock.blobs[work.checked].data)
    graph = checked_graph(work, folder, "deploy", net)
    layers = read_prototxt(caffe_pb2.NetParameter(), folder / "deploy.prototxt").layer
    layers = layers[: [it.name for it in layers].index(work.last_map) + 1]
    # Every branch must be an output, or the runtimes would leave it out.
    outputs = dict.fromkeys([work.last_map, *unread(layers, besides=net.inputs)])
    maps_only = onnx_model(layers, net, list(outputs), any_size=False)
    model, data = maps_only.SerializeToString(), {"data": graph.feeds["data"]}
    runtimes = {
        "ONNX Runtime": onnx_runtime_model(model, data),
        "OpenVINO": open_vino_model(model, data),
    }
    for name, runtime in runtimes.items():
        check(f"{name}'s {work.last_map}", net.blobs[work.last_map].data, runtime())
    net.reuse_memory()
    calls = {"ours": net.forward, "off": stock.forward, "torch": TorchTwin(graph).infer}
    maps = {"maps": lambda: net.forward(end=work.last_map)}
    return list(median_ms(calls | maps | runtimes, rounds + 2).values())


def peak_mb(folder: Path, library: str, phase: str) -> int:
    return int(
        subprocess.check_output([sys.executable, network_memory.__file__, folder, library, phase])
    )


def beside(ours: float, *others: float) -> list[str]:
    digits = 0 if ours > 20 else 1
    return [f"{ours:.{digits}f}", *(f"{ms:.{digits}f} (**{ms / ours:.1f}x**)" for ms in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library gets")
    parser.add_argument("--no-memory", action="store_true", help="leave out the last two columns")
    arguments = parser.parse_args()

    phases = () if arguments.no_memory else ("train", "deploy")
    print_heading(("torch", "torchvision", "onnxruntime", "openvino"), COLUMNS[: 10 + len(phases)])
    for name in arguments.networks:
        with tempfile.TemporaryDirectory() as temporary:
            work, folder = WORKLOADS[name], Path(temporary)
            work.write(folder)
            training = training_ms(work, folder, arguments.rounds)
            inference = inference_ms(work, folder, arguments.rounds)
            memory = [
                f"{peak_mb(folder, 'ours', it)} / {peak_mb(folder, 'torch', it)}" for it in phases
            ]
        print_row(
            name, *beside(*training), *beside(*inference[:3]), *beside(*inference[3:]), *memory
        )


if __name__ == "__main__":
    main()
