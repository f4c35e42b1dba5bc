"""Runs every stock layer on empty, thin and mismatched blobs, and prints each case before it runs.

A case may raise ValueError. One that kills the process is the last line printed.
"""

from contextlib import suppress
from itertools import product

from nets import one_layer

from caffe_dcn.runtime.pycaffe import caffe, make_net

_WINDOWS = ["kernel_size: 3", "kernel_size: 3 stride: 2", "kernel_size: 1 stride: 3"]
_WITHOUT_SETTINGS = """AbsVal Bias BNLL Concat Dropout ELU Exp Flatten Log Power PReLU ReLU Sigmoid
Slice Softmax Split TanH Threshold"""
ONE_BOTTOM = {
    **{kind: [""] for kind in _WITHOUT_SETTINGS.split()},
    "ArgMax": ["", "argmax_param { axis: 1 }", "argmax_param { out_max_val: true top_k: 2 }"],
    "BatchNorm": ["", "batch_norm_param { use_global_stats: true }"],
    **{
        kind: [f"convolution_param {{ num_output: 2 {it} }}" for it in _WINDOWS]
        for kind in ("Convolution", "Deconvolution", "Im2col")
    },
    "Embed": ["embed_param { num_output: 2 input_dim: 3 }"],
    "InnerProduct": ["inner_product_param { num_output: 2 }"],
    "Interp": ["interp_param { zoom_factor: 2 }"],
    "LRN": ["", "lrn_param { norm_region: WITHIN_CHANNEL }"],
    "MVN": ["", "mvn_param { across_channels: true }"],
    "Pooling": [
        f"pooling_param {{ pool: {pool} {it} }}"
        for pool in ("MAX", "AVE")
        for it in (*_WINDOWS, "global_pooling: true")
    ],
    "Reduction": ["", "reduction_param { axis: 1 operation: MEAN }"],
    "Reshape": [f"reshape_param {{ shape {{ dim: {it} }} }}" for it in ([0, -1], [-1, 0])],
    "Scale": ["scale_param { bias_term: true }"],
    "SPP": ["spp_param { pyramid_height: 1 }", "spp_param { pyramid_height: 3 }"],
    "Tile": ["tile_param { tiles: 2 }"],
}
TWO_BOTTOMS = """Accuracy BatchReindex Bias Concat ContrastiveLoss Crop Eltwise EuclideanLoss Filter
HingeLoss LSTM MultinomialLogisticLoss RNN Scale SigmoidCrossEntropyLoss SoftmaxWithLoss"""
USUAL = (2, 2, 4, 4)
SHAPES = [(0, 2, 4, 4), (2, 0, 4, 4), (2, 2, 0, 4), (2, 2, 1, 2), (0, 2), (2, 2), (2,), (0,), USUAL]


def cases():
    for kind, choices in ONE_BOTTOM.items():
        yield from product([kind], choices, [[it] for it in SHAPES])
    for kind in TWO_BOTTOMS.split():
        settings = "recurrent_param { num_output: 2 }" * (kind in ("LSTM", "RNN"))
        seconds = [(0,), (2,), (2, 2), (2, 1, 4, 4)]
        yield from product([kind], [settings], [[a, b] for a in SHAPES for b in (a, *seconds)])


def run(kind, settings, shapes, reshaped):
    """Either the network is made with these shapes, or it is reshaped to them."""
    first = [[side or 2 for side in it] for it in shapes] if reshaped else shapes
    if kind.endswith("Loss") or kind in ("Accuracy", "BatchReindex", "Filter", "LSTM", "RNN"):
        settings += " propagate_down: [true, false]"
    text = one_layer("tested", kind, settings, dict(zip("ab", first, strict=False)))
    net = make_net(text, caffe.TRAIN)
    for name, shape in zip("ab", shapes, strict=False):
        net.blobs[name].reshape(*shape)
    net.forward()
    net.backward()


if __name__ == "__main__":
    for case, reshaped in product(cases(), (False, True)):
        print(*case, reshaped, flush=True)
        with suppress(ValueError):
            run(*case, reshaped)
