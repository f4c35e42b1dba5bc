"""The weights that a run starts from: pretrained ones, and new layers as their fillers ask."""

from collections.abc import Sequence
from pathlib import Path

from caffe_dcn.networks import blocks
from caffe_dcn.networks.trunks.pretrained import Pretrained
from caffe_dcn.networks.trunks.trunk import Trunk
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.pycaffe import Message, Net, caffe, make_net, save_net
from caffe_dcn.weights.caffemodel import assign
from caffe_dcn.weights.regression import fit_regressor


def require_fit(trunk: Trunk, pretrained: Pretrained) -> None:
    spec = caffe.NetSpec()
    spec[blocks.INPUT] = blocks.layers.Input(shape={"dim": [1, 3, 64, 64]})
    trunk.add_to(spec, spec[blocks.INPUT])
    net = _initialised(spec.to_proto(), pretrained)
    # A deeper ResNet has every layer of a shallower one, but half of it is no pretrained trunk.
    extra = [name for name in pretrained.weights if name not in net.params]
    if unused := [name for name in extra if not name.startswith("fc")]:
        raise DcnError.listing(f"{pretrained.source} has layers that this network lacks", unused)


def write_initial_weights(deploy: Message, pretrained: Pretrained, seed: int, path: Path) -> None:
    caffe.set_random_seed(seed)
    save_net(_initialised(deploy, pretrained), path)


def new_layers(layers: Sequence[Message]) -> list[str]:
    """Those that have a filler to start from."""
    return [
        it.name
        for it in layers
        if it.convolution_param.HasField("weight_filler")
        or it.inner_product_param.HasField("weight_filler")
    ]


def followers(layers: Sequence[Message]) -> list[str]:
    """Those that share the weights of an earlier layer."""
    owners: dict[str, str] = {}
    return [
        layer.name
        for layer in layers
        if any(
            owners.setdefault(it.name, layer.name) != layer.name for it in layer.param if it.name
        )
    ]


def _initialised(definition: Message, pretrained: Pretrained) -> Net:
    with explaining("these options give no valid network", ValueError):
        net = make_net(definition)
    # Other classes or anchors change the shapes of some layers, which then start afresh.
    heads = {
        name: arrays
        for name, arrays in fit_regressor(
            pretrained.heads, pretrained.deviations, definition
        ).items()
        if [it.shape for it in arrays] == [tuple(it.shape) for it in net.params.get(name, ())]
    }
    optional = [*new_layers(definition.layer), *followers(definition.layer)]
    assign(net, heads | pretrained.weights, pretrained.source, optional)
    return net
