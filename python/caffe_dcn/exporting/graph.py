"""Builds an ONNX graph from Python expressions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

END = 2**62  # of a slice


class Unsupported(Exception):
    """A layer that standard operators cannot express exactly."""


@dataclass
class Graph:
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def constant(self, values: Any) -> Value:
        """Python's ints become int64, and its floats float32."""
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Value(self, self.constants[-1].name)

    def several(
        self, kind: str, inputs: Sequence[Any], count: int, **attributes: Any
    ) -> list[Value]:
        """None leaves out an optional input."""
        values = (it if it is None or isinstance(it, Value) else self.constant(it) for it in inputs)
        names = [it.name if it else "" for it in values]
        outputs = [f"v{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return [Value(self, name) for name in outputs]

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(kind, inputs, 1, **attributes)[0]

    def stack(self, values: Sequence[Value], axis: int = -1) -> Value:
        return self.op("Concat", *(it.op("Unsqueeze", [axis]) for it in values), axis=axis)


@dataclass(frozen=True)
class Value:
    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.op("Div", other)

    def __and__(self, other: Any) -> Value:
        return self.op("And", other)

    def __lt__(self, other: Any) -> Value:
        return self.op("Less", other)

    def __le__(self, other: Any) -> Value:
        return self.op("LessOrEqual", other)

    def __ge__(self, other: Any) -> Value:
        return self.op("GreaterOrEqual", other)

    def reshape(self, *shape: int) -> Value:
        return self.op("Reshape", shape)

    def transpose(self, *axes: int) -> Value:
        return self.op("Transpose", perm=axes)

    def pick(self, index: Any, axis: int = 0) -> Value:
        return self.op("Gather", index, axis=axis)

    def total(self, *axes: int) -> Value:
        return self.op("ReduceSum", axes, keepdims=0)

    def to_float(self) -> Value:
        return self.op("Cast", to=TensorProto.FLOAT)

    def size(self, axis: int) -> Value:
        """As a float scalar."""
        return self.op("Shape").pick(axis).to_float()

    def count_up(self) -> Value:
        """0, 1 and so on, below this scalar."""
        return self.graph.op("Range", 0.0, self, 1.0)

    def clamp(self, most: Value) -> Value:
        return self.op("Min", most).op("Max", 0.0)
