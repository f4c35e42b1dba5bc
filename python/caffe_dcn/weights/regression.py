"""Box regressors are stored normalised by us, and with the normalisation folded in by others."""

from collections.abc import Sequence

import numpy as np

from caffe_dcn.runtime.pycaffe import Message
from caffe_dcn.runtime.wiring import ancestors
from caffe_dcn.weights.caffemodel import Weights, stored_deviations


def fit_regressor(weights: Weights, deviations: Sequence[float], deploy: Message) -> Weights:
    """Rescales weights of those deviations to the ones that the network decodes with."""
    decoders = [layer for layer in deploy.layer if layer.type == "DecodeBoxes"]
    if not decoders:
        return weights
    bins, blob = 1, decoders[0].bottom[1]
    for layer in reversed(ancestors(deploy.layer, [blob])):
        if blob not in layer.top:
            continue
        if layer.type in ("Convolution", "InnerProduct"):
            break
        sides = (
            layer.psroi_pooling_param.group_size,
            layer.deformable_psroi_pooling_param.group_size,
        )
        bins, blob = bins * max(*sides, 1) ** 2, layer.bottom[0]
    if layer.name not in weights:
        return weights
    ratios = np.divide(deviations, stored_deviations(deploy.layer), dtype=np.float32)
    outputs = layer.convolution_param.num_output or layer.inner_product_param.num_output
    if any(it.size % outputs for it in weights[layer.name]):
        return weights  # of another network, which is reported when they are loaded
    factors = ratios[np.arange(outputs) // bins % 4, None]
    scaled = [(it.reshape(outputs, -1) * factors).reshape(it.shape) for it in weights[layer.name]]
    return weights | {layer.name: scaled}
