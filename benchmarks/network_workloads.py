"""The networks that are timed, each written to a folder with random weights and one sample."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from caffe_dcn.datasets.store import write_records
from caffe_dcn.networks.trunks.names import ALIGNED_INCEPTION, VGG
from caffe_dcn.networks.trunks.resnet import Form
from caffe_dcn.recipes.blueprint import Blueprint, make_trunk
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.pycaffe import Message, caffe, caffe_pb2, write_prototxt
from caffe_dcn.zoo.classifiers import LeNet


@dataclass(frozen=True)
class Workload:
    options: NewOptions | None  # or LeNet
    size: tuple[int, int]
    last_map: str  # the end of the convolutional part
    checked: str  # the last blob that the PyTorch twin computes alike

    def write(self, folder: Path) -> None:
        prototxts = self._prototxts()
        solver = prototxts[run_files.SOLVER]
        for name in ("iter_size", "weights", "test_iter", "test_interval", "display"):
            solver.ClearField(name)
        # Too low to move the random weights, so that every step does the same work.
        solver.base_lr, solver.relative_to_solver = 1e-9, True
        for layer in prototxts[run_files.TRAIN_NET].layer:
            if layer.type == "Data":
                layer.data_param.source = str(folder / run_files.lmdb_name("train"))
        prototxts[run_files.DEPLOY_NET].layer[0].input_param.shape[0].dim[0] = (
            1 if self.options else 64
        )
        for name, message in prototxts.items():
            write_prototxt(message, folder / name)
        (folder / "data").mkdir()
        write_records(folder / run_files.lmdb_name("train"), [self._sample()])
        _write_weights(folder)

    def _prototxts(self) -> dict[str, Message]:
        if not self.options:
            return LeNet(deformable=True).prototxts()
        recipe = replace(paper_recipe(self.options), input_size=self.size, augmentation={})
        return Blueprint(self.options, recipe, make_trunk(self.options), Form.MSRA, 21).prototxts()

    def _sample(self) -> Message:
        random = np.random.default_rng(0)
        if not self.options:
            return caffe.io.array_to_datum(random.integers(0, 256, (1, 28, 28), np.uint8), 1)
        image = cv2.resize(random.integers(0, 256, (60, 80, 3), np.uint8), self.size[::-1])
        sample = caffe_pb2.ImageSample(image=cv2.imencode(".jpg", image)[1].tobytes())
        if self.options.detects:
            sample.object.add(label=1, x1=100, y1=100, x2=400, y2=500)
        else:
            sample.mask = cv2.imencode(".png", image[..., 0] // 64)[1].tobytes()
        return sample


def _write_weights(folder: Path) -> None:
    """Scaled to keep activations near 1, and offsets within a few pixels."""
    net, random = (
        caffe.Net(str(folder / run_files.DEPLOY_NET), caffe.TEST),
        np.random.default_rng(0),
    )
    for name, (weights, *rest) in net.params.items():
        if name.startswith("bn"):
            rest[0].data[...] = rest[1].data[...] = 1
        elif not weights.data.any():
            gain = 0.2 if name.endswith(("branch2c", "merge")) else 1
            gain = 0.02 if name in ("conv1", "conv1_1") else gain
            noise = random.random(weights.data.shape, np.float32) - 0.5
            weights.data[...] = noise * gain * (24 / weights.data[0].size) ** 0.5
    net.save(str(folder / run_files.INITIAL_WEIGHTS))


def _detector(model: str, backbone: str, checked: str) -> Workload:
    # torchvision has no deformable pooling.
    options = NewOptions(model, backbone=backbone, paper="voc", plain_pooling=True)
    return Workload(options, (600, 1000), "rpn_bbox_pred", checked)


WORKLOADS = {
    "rfcn": _detector("rfcn", "resnet101", "rfcn_cls"),
    "faster-rcnn": _detector("faster-rcnn", "resnet101", "cls_score"),
    "deeplab": Workload(NewOptions("deeplab", paper="voc"), (360, 480), "score", "croped_score"),
    "deeplab-v2-vgg16": Workload(
        NewOptions("deeplab-v2", backbone=VGG, paper="voc", plain=True),
        (321, 321),
        "fc8_voc12",
        "pool5",
    ),
    "rfcn-aligned": _detector("rfcn", ALIGNED_INCEPTION, "rfcn_cls"),
    "lenet": Workload(None, (28, 28), "pool2", "ip2"),
}
