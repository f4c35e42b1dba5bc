"""Networks for tests, from text or from a NetParameter."""

import tempfile
from pathlib import Path

from caffe_dcn.pycaffe import caffe


def make_net(definition, phase=caffe.TEST):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.prototxt").write_text(str(definition), "utf-8")
        return caffe.Net(f"{folder}/net.prototxt", phase)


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
    layer = f'layer {{ name: "{name}" type: "{kind}" {bottoms} top: "{top}" {settings} }}'
    return f"force_backward: true\n{inputs}{layer}"
