"""DeformableConvolution as users meet it: in prototxts, pycaffe and the command line."""

import re
import subprocess

import numpy as np
import pytest
from conv_cases import Conv
from conv_reference import deformable_convolution
from nets import feed, make_net, one_layer
from probe import assert_close

from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2

USUAL = "num_output: 6 kernel_size: 3 pad: 1 deformable_group: 1"


def definition(fields=USUAL, top="top", extra="", **shapes):
    shapes = {"data": (1, 6, 7, 9), "offset": (1, 18, 7, 9)} | shapes
    settings = f"{extra} deformable_convolution_param {{ {fields} }}"
    return one_layer("bent", "DeformableConvolution", settings, shapes, top)


def test_the_tutorial_snippet_works_as_typed():
    net = make_net("""
        layer { name: "in" type: "Input" top: "in" input_param { shape { dim: [1, 512, 6, 7] } } }
        layer { name: "offset" type: "Convolution" bottom: "in" top: "offset"
          convolution_param { num_output: 72 kernel_size: 3 stride: 1 dilation: 2 pad: 2 } }
        layer { name: "out" type: "DeformableConvolution" bottom: "in" bottom: "offset" top: "out"
          deformable_convolution_param { num_output: 512 kernel_size: 3 stride: 1 pad: 2 engine: 1
                                         dilation: 2 deformable_group: 4 } }""")
    weight = net.params["out"][0].data
    assert weight.shape == (512, 512, 3, 3)
    weight[:, :, 1, 1] = np.eye(512)
    data = np.random.default_rng(0).random((1, 512, 6, 7), np.float32)
    assert np.array_equal(feed(net, **{"in": data})["out"], data)


def test_the_message_has_the_published_numbers():
    def numbers(message):
        return {field.name: field.number for field in message.DESCRIPTOR.fields}

    ours = caffe_pb2.DeformableConvolutionParameter
    assert numbers(caffe_pb2.LayerParameter)["deformable_convolution_param"] == 999
    assert numbers(ours) == numbers(caffe_pb2.ConvolutionParameter) | {
        "deformable_group": 25,
        "border": 26,
        "pull": 27,
    }
    assert (ours().group, ours().deformable_group, ours().border) == (1, 4, ours.ZERO_PAD)


def test_shapes_and_weights_may_change_between_calls():
    conv = Conv(6, (5, 1), stride=(1, 2), pad=(2, 0))
    by_axis = "kernel_h: 5 kernel_w: 1 stride_h: 1 stride_w: 2 pad_h: 2 pad_w: 0"
    net = make_net(definition(f"num_output: 6 deformable_group: 1 {by_axis}", offset=(1, 10, 7, 5)))
    weight, bias = (blob.data for blob in net.params["bent"])
    for seed, shape in enumerate([(1, 6, 7, 9), (1, 6, 7, 9), (3, 6, 20, 31), (2, 6, 1, 2)]):
        operands = conv.operands(shape, seed=seed)
        weight[...], bias[...] = operands["weight"], operands["bias"]
        results = feed(net, data=operands["data"], offset=operands["offset"])
        results |= {f"{k}_diff": v for k, v in net.backward(top=operands["top_diff"]).items()}
        expected = deformable_convolution(conv, **operands)
        assert_close(results, {name: expected[name] for name in results})


def test_an_empty_batch_gives_an_empty_top():
    net = make_net(definition())
    top = feed(net, data=np.zeros((0, 6, 7, 9)), offset=np.zeros((0, 18, 7, 9)))["top"]
    net.backward()
    assert top.shape == (0, 6, 7, 9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offset": (1, 72, 7, 9)}, "must have shape (1, 18, 7, 9), got (1, 72, 7, 9)"),
        ({"fields": USUAL + " stride: 2"}, "must have shape (1, 18, 4, 5), got (1, 18, 7, 9)"),
        ({"offset": (2, 18, 7, 9)}, "must have shape (1, 18, 7, 9), got (2, 18, 7, 9)"),
        ({"mask": (1, 18, 7, 9)}, "must have shape (1, 9, 7, 9), got (1, 18, 7, 9)"),
        ({"data": (6, 7, 9)}, "4 axes (N, C, H, W) with C, H and W above 0, got (6, 7, 9)"),
        ({"offset": None}, "takes 2 or 3 bottoms (data, offset and optionally mask), got 1"),
        ({"top": "data"}, "cannot run in place"),
        ({"extra": 'top: "another"'}, "takes 1 top, got 2"),
        ({"extra": "param {} param {} param {}"}, "takes at most 2 param blocks, got 3"),
        ({"fields": "num_output: 6 kernel_size: 3"}, "deformable_group 4 (the default), got 6"),
        ({"fields": USUAL + " group: 4"}, "num_output must be a multiple of group 4, got 6"),
        ({"fields": USUAL + " group: 2", "data": (1, 5, 7, 9)}, "multiple of group 2, got 5"),
        ({"fields": USUAL + " group: 0"}, "group must be from 1 to 16777216, got 0"),
        ({"fields": USUAL + " stride: 0"}, "stride must be from 1 to 16777216, got 0"),
        ({"fields": USUAL + " stride_h: 2"}, "stride_w must be from 1 to 16777216, got 0"),
        ({"fields": USUAL + " dilation: 4000000000"}, "to 16777216, got 4000000000"),
        ({"fields": USUAL + " dilation: [1, 1, 1]"}, "dilation takes 1 or 2 values, got 3"),
        ({"fields": USUAL + " dilation: 5"}, "dilated kernel, 11 x 11, got 9 x 11"),
        ({"fields": USUAL + " kernel_h: 3"}, "give kernel_size or kernel_h and kernel_w, not both"),
        ({"fields": USUAL + " axis: 2"}, "axis must be 1, got 2"),
        ({"fields": USUAL + ' weight_filler { type: "he" }'}, "Unknown filler name: he"),
        ({"fields": "kernel_size: 3"}, "num_output must be from 1 to 16777216, got 0"),
        ({"fields": "num_output: 6"}, "kernel_size is missing"),
        ({"fields": "num_output: 9999 kernel_size: 999 deformable_group: 1"}, "may hold at most"),
    ],
)
def test_mistakes_raise_with_the_layers_name(change, message):
    with pytest.raises(
        ValueError, match=f"DeformableConvolution layer 'bent': .*{re.escape(message)}"
    ):
        make_net(definition(**change))


def test_a_network_survives_a_wrong_input():
    net = make_net(definition())
    with pytest.raises(ValueError, match="must have 6 channels, got 7"):
        feed(net, data=np.ones((1, 7, 7, 9)))
    assert feed(net, data=np.ones((1, 6, 7, 9)))["top"].shape == (1, 6, 7, 9)


@pytest.mark.parametrize(
    ("offset", "status", "message"),
    [((1, 18, 7, 9), 0, "Average Backward pass"), ((1, 4, 7, 9), 1, "got (1, 4, 7, 9)")],
)
def test_the_command_line_runs_it_or_says_why_not(tmp_path, offset, status, message):
    (tmp_path / "net.prototxt").write_text(definition(offset=offset))
    command = ["caffe", "time", "-iterations", "1", "-model", tmp_path / "net.prototxt"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, message in process.stderr) == (status, True)


def test_stock_layers_that_need_libraries_are_built():
    assert {"Data", "HDF5Data", "ImageData", "Python"} <= set(caffe.layer_type_list())
