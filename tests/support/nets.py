"""Networks for tests, from text or from a NetParameter."""

import numpy as np

from caffe_dcn.runtime.pycaffe import make_net


def feed(net, **arrays):
    for name, array in arrays.items():
        net.blobs[name].reshape(*array.shape)
        net.blobs[name].data[...] = array
    return net.forward()


def one_layer(name, kind, settings, shapes, top="top"):
    """The text of a network with one layer, and an input for each shape that is not None."""
    shapes = {bottom: list(shape) for bottom, shape in shapes.items() if shape}
    inputs = "".join(
        f'layer {{ name: "{bottom}" type: "Input" top: "{bottom}" '
        f"input_param {{ shape {{ dim: {shape} }} }} }}\n"
        for bottom, shape in shapes.items()
    )
    bottoms = " ".join(f'bottom: "{bottom}"' for bottom in shapes)
    tops = " ".join(f'top: "{it}"' for it in top.split())
    layer = f'layer {{ name: "{name}" type: "{kind}" {bottoms} {tops} {settings} }}'
    return f"force_backward: true\n{inputs}{layer}"


def run_once(kind, settings, tops, **bottoms):
    """Copies of the tops of one forward pass; `tops` names them, with spaces between."""
    bottoms = {name: np.asarray(array) for name, array in bottoms.items()}
    # Caffe cannot make an input that has always been empty.
    shapes = {name: [max(n, 1) for n in array.shape] for name, array in bottoms.items()}
    net = make_net(one_layer("tested", kind, settings, shapes, tops))
    feed(net, **bottoms)
    return [net.blobs[name].data.copy() for name in tops.split()]


def parameter_count(net, leave_out=("bn", "upsampling")):
    counted = (blobs for name, blobs in net.params.items() if not name.startswith(leave_out))
    return sum(blob.count for blobs in counted for blob in blobs)
