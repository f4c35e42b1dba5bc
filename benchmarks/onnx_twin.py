"""The convolutional part of a Graph as an ONNX model."""

from typing import Any

from network_graph import Graph
from onnx import TensorProto, helper, numpy_helper

_KINDS = {"Convolution": "Conv", "DeformableConvolution": "DeformConv", "Pooling": "MaxPool"}
_KINDS |= {"ReLU": "Relu", "Eltwise": "Sum", "Concat": "Concat", "Dropout": "Identity"}


def onnx_model(graph: Graph, end: str) -> bytes:
    """Up to the blob `end`, which is its first output."""
    nodes, constants, current = [], [], {"data": "data"}
    for number, op in enumerate(graph.ops):
        inputs, s = [current[name] for name in op.inputs], op.settings
        for index, array in enumerate(op.weights):
            values = array[:, None, None] if op.kind == "Affine" else array
            constants.append(numpy_helper.from_array(values, f"w{number}_{index}"))
            inputs.append(constants[-1].name)
        current[op.output] = output = f"v{number}"
        attributes: dict[str, Any] = {"axis": 1} if op.kind == "Concat" else {}
        if "kernel_size" in s:
            attributes = {
                "kernel_shape": [s["kernel_size"]] * 2,
                "strides": [s.get("stride", 1)] * 2,
                "pads": [s.get("pad", 0)] * 4,
                "dilations": [s.get("dilation", 1)] * 2,
            }
        if op.kind == "Pooling":
            attributes["ceil_mode"] = 1 - s.get("round_mode", 0)
        if op.kind == "DeformableConvolution":
            inputs[1:3] = inputs[2], inputs[1]  # the weights come before the offsets
            attributes["offset_group"] = s["deformable_group"]
        if op.kind == "Affine":
            nodes.append(helper.make_node("Mul", inputs[:2], [f"{output}_scaled"]))
            nodes.append(helper.make_node("Add", [f"{output}_scaled", inputs[2]], [output]))
        else:
            # Runtimes fuse Add into a convolution more readily than Sum.
            kind = "Add" if op.kind == "Eltwise" and len(inputs) == 2 else _KINDS[op.kind]
            nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        if op.output == end:
            break

    read = {name for node in nodes for name in node.input}
    ends = [node.output[0] for node in reversed(nodes) if node.output[0] not in read]
    model = helper.make_graph(
        nodes,
        "twin",
        [helper.make_tensor_value_info("data", TensorProto.FLOAT, graph.feeds["data"].shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ends],
        constants,
    )
    opsets = [helper.make_opsetid("", 19)]
    return bytes(helper.make_model(model, opset_imports=opsets, ir_version=9).SerializeToString())
