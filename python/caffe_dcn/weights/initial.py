"""The weights that a run starts from: a pretrained trunk, and new layers as their fillers ask."""

from pathlib import Path

from caffe_dcn.errors import DcnError, explaining
from caffe_dcn.networks.blocks import INPUT, layers
from caffe_dcn.networks.trunk import Trunk
from caffe_dcn.pycaffe import Message, caffe, caffe_pb2, read_prototxt, write_prototxt
from caffe_dcn.weights.caffemodel import Net, assign
from caffe_dcn.weights.pretrained import Pretrained


def require_fit(trunk: Trunk, pretrained: Pretrained, scratch_file: Path) -> None:
    spec = caffe.NetSpec()
    spec[INPUT] = layers.Input(shape={"dim": [1, 3, 64, 64]})
    trunk.add_to(spec, spec[INPUT])
    write_prototxt(spec.to_proto(), scratch_file)
    net = _initialised(scratch_file, pretrained)
    # A deeper ResNet has every layer of a shallower one, but half of it is no pretrained trunk.
    extra = [name for name in pretrained.weights if name not in net.params]
    if unused := [name for name in extra if not name.startswith("fc")]:
        raise DcnError.listing(f"{pretrained.source} has layers that this network lacks", unused)


def write_initial_weights(definition: Path, pretrained: Pretrained, seed: int, path: Path) -> None:
    caffe.set_random_seed(seed)
    _initialised(definition, pretrained).save(str(path))


def _initialised(definition: Path, pretrained: Pretrained) -> Net:
    described = read_prototxt(caffe_pb2.NetParameter(), definition).layer
    with explaining("these options give no valid network", ValueError):
        net = caffe.Net(str(definition), caffe.TEST)
    owners: dict[str, str] = {}
    optional = []
    for layer in described:
        shared = [spec.name for spec in layer.param if spec.name]
        if _has_filler(layer) or any(
            owners.setdefault(it, layer.name) != layer.name for it in shared
        ):
            optional.append(layer.name)
    assign(net, pretrained.weights, pretrained.source, optional)
    return net


def _has_filler(layer: Message) -> bool:
    settings = layer.convolution_param, layer.inner_product_param
    return any(it.HasField("weight_filler") for it in settings)
