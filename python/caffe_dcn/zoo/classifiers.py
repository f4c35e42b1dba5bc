"""Image classifiers that train on Caffe's stock Data layers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from caffe_dcn.networks.blocks import (
    INPUT,
    PROBABILITIES,
    NetSpec,
    Top,
    add,
    convolution,
    deformable_convolution,
    layers,
    max_pooling,
    new_layer,
    relu,
)
from caffe_dcn.networks.trunks.aligned_inception import AlignedInception
from caffe_dcn.networks.trunks.pretrained import MEAN_BGR
from caffe_dcn.networks.trunks.resnet import Form
from caffe_dcn.runtime.pycaffe import Message, caffe, caffe_pb2
from caffe_dcn.runtime.run_files import DEPLOY_NET, SOLVER, TRAIN_NET, lmdb_name


class Classifier(ABC):
    input_shape: ClassVar[list[int]]
    batch_size: ClassVar[int]
    transform: ClassVar[dict[str, Any]]
    schedule: ClassVar[dict[str, Any]]

    @abstractmethod
    def _scores(self, net: NetSpec) -> Top: ...

    def prototxts(self) -> dict[str, Message]:
        solver = caffe_pb2.SolverParameter(
            net=TRAIN_NET, momentum=0.9, display=100, snapshot_prefix="model", **self.schedule
        )
        return {TRAIN_NET: self._train_net(), DEPLOY_NET: self._deploy_net(), SOLVER: solver}

    def _data(self, split: str, phase: int) -> NetSpec:
        net = caffe.NetSpec()
        net[INPUT], net.label = layers.Data(
            ntop=2,
            source=lmdb_name(split),
            backend=caffe.params.Data.LMDB,
            batch_size=self.batch_size,
            transform_param=self.transform | ({"mirror": False} if phase == caffe.TEST else {}),
            include={"phase": phase},
        )
        return net

    def _train_net(self) -> Message:
        net = self._data("val", caffe.TEST)
        scores = self._scores(net)
        net.loss = layers.SoftmaxWithLoss(scores, net.label)
        net.accuracy = layers.Accuracy(scores, net.label, include={"phase": caffe.TEST})
        definition = self._data("train", caffe.TRAIN).to_proto()
        definition.MergeFrom(net.to_proto())
        return definition

    def _deploy_net(self) -> Message:
        net = caffe.NetSpec()
        net[INPUT] = layers.Input(shape={"dim": [1, *self.input_shape]})
        net[PROBABILITIES] = layers.Softmax(self._scores(net))
        return net.to_proto()


@dataclass(frozen=True)
class LeNet(Classifier):
    deformable: bool

    input_shape: ClassVar = [1, 28, 28]
    batch_size = 64
    transform: ClassVar = {"scale": 1 / 256}
    schedule: ClassVar = {
        "max_iter": 10_000,
        "base_lr": 0.01,
        "lr_policy": "poly",
        "power": 1,
        "weight_decay": 5e-4,
        "test_interval": 2000,
        "test_iter": [156],
    }

    def _scores(self, net: NetSpec) -> Top:
        def settings(outputs: int) -> dict[str, Any]:
            return new_layer(outputs) | {"weight_filler": {"type": "xavier"}}

        top = convolution(net, "conv1", net[INPUT], kernel_size=5, **settings(20))
        top = max_pooling(net, "pool1", top, kernel_size=2, stride=2)
        second = deformable_convolution if self.deformable else convolution
        top = second(net, "conv2", top, kernel_size=5, **settings(50))
        top = max_pooling(net, "pool2", top, kernel_size=2, stride=2)
        top = relu(net, "relu1", add(net, "ip1", layers.InnerProduct(top, **settings(500))))
        return add(net, "ip2", layers.InnerProduct(top, **settings(10)))


class AlignedInceptionClassifier(Classifier):
    """With ResNet's schedule: 256 images a step, for 120 epochs of ImageNet."""

    input_shape: ClassVar = [3, 224, 224]
    batch_size = 32
    transform: ClassVar = {
        "crop_size": 224,
        "mirror": True,
        "mean_value": list(MEAN_BGR[Form.MSRA]),
    }
    schedule: ClassVar = {
        "max_iter": 600_000,
        "iter_size": 8,
        "share_iter_size": True,
        "base_lr": 0.1,
        "lr_policy": "step",
        "stepsize": 150_000,
        "gamma": 0.1,
        "weight_decay": 1e-4,
        "test_interval": 10_000,
        "test_iter": [1562],
        "test_initialization": False,
        "snapshot": 10_000,
    }

    def _scores(self, net: NetSpec) -> Top:
        trunk = AlignedInception(output_stride=32, frozen_stem=False, from_scratch=True)
        top = trunk.add_to(net, net[INPUT])[5]
        net.pool5 = layers.Pooling(top, pool=caffe.params.Pooling.AVE, global_pooling=True)
        return add(net, "fc1000", layers.InnerProduct(net.pool5, **new_layer(1000)))
