"""The CPU engine against Caffe's own layers."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from nets import feed, make_net, one_layer
from places import SUPPORT
from probe import SIMD_TARGETS, assert_close, running_on
from random_graphs import graphs

from caffe_dcn.runtime.pycaffe import caffe

TOLERANCE = 2e-5  # of an array's largest value; Winograd's method rounds the most
# A learning BatchNorm cancels the gradient of a bias before it, to the rounding of terms near 1.
GRAPH_SCALE = 1
MACHINES = st.tuples(st.sampled_from(list(SIMD_TARGETS)), st.sampled_from([1, 2, 3, 7]))


def engine(setting):
    return mock.patch.dict(os.environ, CAFFE_DCN_ENGINE=setting)


def twins(definition, phase=caffe.TRAIN):
    """The network without the engine and with it, holding the same random parameters."""
    nets = []
    for setting in ("off", "on"):
        with engine(setting):
            nets.append(make_net(definition, phase))
        randomise(nets[-1], 0)
    return nets


def randomise(net, seed):
    random = np.random.default_rng(seed)
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            values = random.normal(0, blob.data[0].size ** -0.5, blob.data.shape)
            positive = net.layer_dict[name].type == "BatchNorm" and index > 0
            blob.data[...] = 0.5 + abs(values) if positive else values


def results(net, seed=0, all_blobs=True, **span):
    """Every array after one pass each way, with random inputs and gradients."""
    random = np.random.default_rng(seed)
    for name in net.inputs:
        blob = net.blobs[name].data
        blob[...] = (
            random.integers(0, 3, blob.shape) if name == "label" else random.normal(size=blob.shape)
        )
    net.forward(**span)
    names = list(net.blobs) if all_blobs else net.outputs
    found = {name: net.blobs[name].data.copy() for name in names}
    for name in sorted(net.outputs):
        if net.blobs[name].data.ndim:
            net.blobs[name].diff[...] = random.normal(size=net.blobs[name].diff.shape)
    net.backward(start=span.get("end"), end=span.get("start"))
    found |= {
        f"{name} diff": net.blobs[name].diff.copy() for name in (names if all_blobs else net.inputs)
    }
    return found | {
        f"{name}[{i}] diff": it.diff.copy()
        for name, blobs in net.params.items()
        for i, it in enumerate(blobs)
    }


def assert_agree(definition, machine=(), least_scale=0):
    stock, fast = twins(definition)
    for seed in (0, 1):  # parameter gradients add up
        with running_on(*machine):
            actual = results(fast, seed)
        assert_close(actual, results(stock, seed), TOLERANCE, least_scale)


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@given(
    st.sampled_from(["Convolution", "Deconvolution"]),
    pairs(1, 5),
    pairs(1, 3),
    pairs(0, 3),
    pairs(1, 3),
    pairs(1, 40),
    pairs(1, 30),
    st.integers(1, 3),
    st.integers(1, 3),
    MACHINES,
)
def test_any_convolution(kind, kernel, stride, pad, dilation, size, widths, group, batch, machine):
    spans = np.multiply(dilation, np.subtract(kernel, 1)) + 1
    if kind == "Convolution":
        assume((np.add(size, 2 * np.array(pad)) >= spans).all())
    else:
        assume((np.multiply(stride, np.subtract(size, 1)) + spans > 2 * np.array(pad)).all())
    param = (
        f"convolution_param {{ num_output: {widths[1] * group} group: {group} pad: {list(pad)} "
        f"kernel_size: {list(kernel)} stride: {list(stride)} dilation: {list(dilation)} }}"
    )
    assert_agree(
        one_layer("conv", kind, param, {"data": (batch, widths[0] * group, *size)}), machine
    )


@settings(max_examples=40)
@given(pairs(16, 90), pairs(13, 60), pairs(1, 3), pairs(0, 2), st.integers(1, 2), MACHINES)
def test_winograd_convolution(widths, size, dilation, pad, batch, machine):
    param = (
        f"convolution_param {{ num_output: {widths[1]} kernel_size: 3 dilation: {list(dilation)} "
        f"pad: {np.multiply(pad, dilation).tolist()} }}"
    )
    assert_agree(
        one_layer("conv", "Convolution", param, {"data": (batch, widths[0], *size)}), machine
    )


@pytest.mark.parametrize("kernel", [1, 3])
def test_deep_products_take_several_chunks(kernel):
    param = f"convolution_param {{ num_output: 530 kernel_size: {kernel} }}"
    assert_agree(one_layer("conv", "Convolution", param, {"data": (1, 600, 25, 27)}))


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 9), st.integers(1, 99)),
    st.integers(1, 99),
    st.integers(1, 2),
    st.booleans(),
    MACHINES,
)
def test_inner_product(shape, outputs, axis, transpose, machine):
    param = f"inner_product_param {{ num_output: {outputs} axis: {axis} transpose: {transpose} }}"
    assert_agree(one_layer("dense", "InnerProduct", param, {"data": shape}), machine)


@given(
    st.sampled_from(["MAX", "AVE"]),
    pairs(2, 4),
    pairs(1, 2),
    pairs(0, 1),
    pairs(4, 40),
    st.sampled_from(["CEIL", "FLOOR"]),
    MACHINES,
)
def test_pooling(method, kernel, stride, pad, size, rounding, machine):
    sides = {"kernel": kernel, "stride": stride, "pad": pad}
    window = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in sides.items())
    param = f"pooling_param {{ pool: {method} round_mode: {rounding} {window} }}"
    assert_agree(one_layer("pool", "Pooling", param, {"data": (2, 3, *size)}), machine)


@pytest.mark.parametrize(
    "options", ["", "ignore_label: 1", "ignore_label: 0 normalization: FULL", "normalize: false"]
)
@pytest.mark.parametrize("shape", [(5, 3), (2, 4, 7, 9)])
def test_softmax_and_its_loss(options, shape):
    shapes = {"data": shape, "label": (shape[0], *shape[2:])}
    assert_agree(
        one_layer("loss", "SoftmaxWithLoss", f"loss_weight: 3 loss_param {{ {options} }}", shapes)
    )
    assert_agree(one_layer("prob", "Softmax", "", {"data": shape}))


def test_a_nan_reaches_the_loss_and_a_bad_label_is_named():
    relu = 'layer { name: "relu" type: "ReLU" bottom: "data" top: "data" }\nlayer { name: "loss"'
    text = one_layer("loss", "SoftmaxWithLoss", "", {"data": (1, 3, 4), "label": (1, 4)})
    net = make_net(text.replace('layer { name: "loss"', relu))
    data = np.zeros((1, 3, 4))
    data[0, 1, 2] = np.nan
    assert np.isnan(feed(net, data=data)["top"])
    with pytest.raises(ValueError, match="'loss': labels must be from 0 to 2, got 3"):
        feed(net, label=np.full((1, 4), 3))


@settings(max_examples=150)
@given(graphs(), MACHINES)
def test_random_graphs(definition, machine):
    assert_agree(definition, machine, GRAPH_SCALE)


@settings(max_examples=150)
@given(graphs())
def test_random_graphs_with_memory_reused(definition):
    stock, lean = twins(definition)
    lean.reuse_memory()
    for seed, side in enumerate((9, 14, 5)):
        for net in (stock, lean):
            net.blobs["data"].reshape(2, 4, side, 8)
            randomise(net, seed)  # through NumPy views, between calls
        assert_close(
            results(lean, seed, False), results(stock, seed, False), TOLERANCE, GRAPH_SCALE
        )


@given(graphs(), st.data())
def test_partial_passes(definition, data):
    stock, fast = twins(definition)
    names = [name for name in stock.layer_dict if name in stock.blobs]
    first, last = sorted(data.draw(pairs(0, len(names) - 1)))
    for net in (stock, fast):
        results(net)
    for name in stock.blobs:  # the same start, or rounding could flip a ReLU
        fast.blobs[name].data[...], fast.blobs[name].diff[...] = (
            stock.blobs[name].data,
            stock.blobs[name].diff,
        )
    span = {"start": names[first], "end": names[last]}
    assert_close(results(fast, 1, **span), results(stock, 1, **span), TOLERANCE, GRAPH_SCALE)


CHAIN = """
layer { name: "data" type: "DummyData" top: "data" top: "target"
  dummy_data_param { shape { dim: [2, 16, 20, 20] } data_filler { type: "gaussian" } } }
layer { name: "a" type: "Convolution" bottom: "data" top: "a"
  param { name: "w" } param { lr_mult: 2 decay_mult: 0 }
  convolution_param { num_output: 16 kernel_size: 3 pad: 1 weight_filler { type: "msra" } } }
layer { name: "relu" type: "ReLU" bottom: "a" top: "a" }
layer { name: "b" type: "Convolution" bottom: "a" top: "b" param { name: "w" } param { lr_mult: 0 }
  convolution_param { num_output: 16 kernel_size: 3 pad: 1 } }
layer { name: "c" type: "Softmax" bottom: "b" top: "c" }
layer { name: "loss" type: "EuclideanLoss" bottom: "c" bottom: "target" top: "loss" }
"""


@pytest.mark.parametrize(
    "options",
    [
        "",
        "iter_size: 3 clip_gradients: 1",
        'regularization_type: "L1"',
        'type: "Nesterov"',
        "debug_info: true display: 2",
    ],
)
def test_solvers_take_the_same_steps(tmp_path, options):
    path = tmp_path / "solver.prototxt"
    path.write_text(
        f'net_param {{ {CHAIN} }} base_lr: 1e-3 lr_policy: "fixed" momentum: 0.9 '
        f"weight_decay: 0.1 random_seed: 1 {options}"
    )
    weights = []
    for setting in ("off", "on"):
        with engine(setting):
            solver = caffe.get_solver(str(path))
        solver.net.reuse_memory()
        solver.step(4)
        weights.append(
            {
                (name, i): it.data.copy()
                for name, blobs in solver.net.params.items()
                for i, it in enumerate(blobs)
            }
        )
    assert_close(
        {str(k): v for k, v in weights[1].items()},
        {str(k): v for k, v in weights[0].items()},
        TOLERANCE,
    )


def test_weights_from_a_file_take_effect_between_calls(tmp_path):
    stock, fast = twins(CHAIN)
    fast.forward()
    randomise(stock, 5)
    stock.save(str(tmp_path / "other.caffemodel"))
    fast.copy_from(str(tmp_path / "other.caffemodel"))
    fast.blobs["data"].data[...] = stock.blobs["data"].data[...] = 1
    assert_close(*({"b": net.forward(start="a", end="b")["b"]} for net in (fast, stock)), TOLERANCE)


def test_a_blob_that_gave_up_its_memory_is_not_read_as_zeros():
    net = make_net(CHAIN.replace("EuclideanLoss", "Eltwise"))
    randomise(net, 1)
    net.reuse_memory()
    net.forward()
    with pytest.raises(ValueError, match="'b': its input 'a' has given up its memory"):
        net.forward(start="b")
    with pytest.raises(ValueError, match="has given up its memory"):
        _ = net.blobs["a"].data
    net.reuse_memory(["a"])
    expected = net.forward()["loss"].copy()
    assert net.blobs["a"].data.any()
    net.blobs["loss"].data[...] = 0
    np.testing.assert_array_equal(net.forward(start="b")["loss"], expected)
    with pytest.raises(ValueError, match="no blob 'z'"):
        net.reuse_memory(["z"])


def test_a_backward_pass_after_reuse_memory_needs_its_own_forward_pass():
    net = make_net(CHAIN, caffe.TRAIN)
    net.reuse_memory()
    for _ in range(2):
        net.clear_param_diffs()
        net.forward()
        net.backward()
        assert net.params["a"][0].diff.any()
        for start in ("loss", "b"):
            with pytest.raises(ValueError, match="needs a forward pass of its own"):
                net.backward(start=start)
    with pytest.raises(ValueError, match="has given up its memory"):
        _ = net.blobs["a"].diff


@pytest.mark.parametrize(
    "reader",
    [
        "type: 'Pooling' pooling_param { kernel_size: 2 stride: 2 }",
        "type: 'SoftmaxWithLoss' bottom: 'label'",
    ],
)
def test_a_layer_whose_input_changes_afterwards_keeps_caffes_gradient(reader):
    text = f"""
    layer {{ name: "in" type: "DummyData" top: "data" top: "label" dummy_data_param {{
      shape {{ dim: [1, 2, 6, 6] }} shape {{ dim: [1, 1, 6, 6] }} }} }}
    layer {{ name: "a" type: "Convolution" bottom: "data" top: "a"
      convolution_param {{ num_output: 3 kernel_size: 1 }} }}
    layer {{ name: "read" bottom: "a" top: "read" {reader} }}
    layer {{ name: "loss" type: "Power" bottom: "read" top: "loss" loss_weight: 1 }}
    layer {{ name: "flat" type: "Flatten" bottom: "a" top: "flat" }}
    layer {{ name: "flip" type: "Power" bottom: "flat" top: "flat" power_param {{ scale: -1 }} }}"""
    gradients = []
    for setting in ("off", "on"):
        with engine(setting):
            net = make_net(text, caffe.TRAIN)
        randomise(net, 0)
        net.blobs["data"].data[...] = np.random.default_rng(0).normal(size=(1, 2, 6, 6))
        net.forward()
        net.backward()
        gradients.append({"a": net.params["a"][0].diff.copy()})
    assert gradients[0]["a"].any()
    assert_close(*gradients, TOLERANCE)


def test_a_layer_with_a_field_that_the_engine_does_not_know_keeps_its_own_code():
    """Like a fork's relu6. The engine lends no memory to such a layer, which shows here."""
    net = make_net(CHAIN.replace('type: "ReLU"', 'type: "ReLU" threshold_param { threshold: 6 }'))
    net.reuse_memory()
    net.forward()
    assert net.blobs["a"].data.any()


def test_changing_sizes_do_not_grow_the_memory():
    program = """
import numpy as np, resource, sys
from nets import make_net
from caffe_dcn.networks.heads.deeplab import DeepLab
from caffe_dcn.networks.trunks.resnet import ResNet
net = make_net(DeepLab(ResNet("resnet18"), 2).deploy_net(64, 64))
net.reuse_memory()
for count in (40, 160):
    for size in np.random.default_rng(count).integers(32, 160, (count, 2)).tolist():
        net.blobs["data"].reshape(1, 3, *size)
        net.forward()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=SUPPORT)
    early, late = map(int, output.split())
    assert late - early < 8 * 1024


def test_the_switch_takes_only_on_and_off():
    with engine("no"), pytest.raises(ValueError, match="CAFFE_DCN_ENGINE must be on or off"):
        make_net(CHAIN)
