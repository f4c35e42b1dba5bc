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
