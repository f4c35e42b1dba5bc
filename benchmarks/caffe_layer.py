"""One of our layers, run through pycaffe."""

from typing import Any

from measuring import Array

from caffe_dcn.runtime.pycaffe import caffe, make_net

_BOTTOMS = ("data", "rois", "offset", "mask")


class CaffeLayer:
    def __init__(self, kind: str, settings: dict[str, Any], operands: dict[str, Array]) -> None:
        bottoms = [name for name in _BOTTOMS if name in operands]
        spec = caffe.NetSpec()
        for name in bottoms:
            spec[name] = caffe.layers.Input(shape={"dim": list(operands[name].shape)})
        spec.top = getattr(caffe.layers, kind)(*(spec[name] for name in bottoms), **settings)
        definition = spec.to_proto()
        definition.force_backward = True
        self.net = make_net(definition, caffe.TRAIN)
        self.blobs: dict[str, Any] = {name: self.net.blobs[name] for name in bottoms}
        if "weight" in operands:
            self.blobs["weight"] = self.net.params["top"][0]
        for name, blob in self.blobs.items():
            blob.data[...] = operands[name]
        self.net.blobs["top"].diff[...] = operands["top_diff"]

    def forward(self) -> Array:
        top: Array = self.net.forward()["top"]
        return top

    def forward_backward(self) -> dict[str, Array]:
        self.net.clear_param_diffs()
        self.net.forward()
        self.net.backward()
        return {name: blob.diff for name, blob in self.blobs.items()}
