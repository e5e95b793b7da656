"""Building an ONNX graph, a node at a time."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from stagewise.runtime.arrays import Array
from stagewise.runtime.extras import require

Value = str
"""The name of a tensor in the graph."""

ML = "ai.onnx.ml"
# As in onnx.TensorProto.
DOUBLE = 11
INT64 = 7
_OPSETS = {"": 19, ML: 4}
_IR_VERSION = 9  # fixed, since a runtime refuses versions newer than its own


@cache
def library() -> Any:
    """The onnx package. It is optional, and `from stagewise import *` imports this module."""
    return require("onnx", "onnx")


def tensor(values: Any, name: str = "") -> Any:
    """Convert values to an ONNX tensor."""
    array = np.asarray(values)
    return library().numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)


class Graph:
    """Names that it makes up never clash with the `reserved` ones, which are the user's."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._numbers = count()
        opsets = [library().helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        self.model = library().ModelProto(ir_version=_IR_VERSION, opset_import=opsets)
        self._graph = self.model.graph
        self._graph.name = "stagewise"

    def claim(self, name: str) -> Value:
        """This name, with as many underscores after it as make it new."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: Value, dtype: Any, *shape: int, about: str) -> Value:
        self._graph.input.append(_describe(name, dtype, shape, about))
        return name

    def output(self, name: str, value: Value, dtype: Any, *shape: int, about: str) -> None:
        name = self.claim(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(_describe(name, dtype, shape, about))

    def constant(self, values: Any) -> Value:
        name = self._fresh("constant")
        self._graph.initializer.append(tensor(values, name))
        return name

    def node(
        self, kind: str, inputs: Sequence[Any], outputs: int = 1, domain: str = "", **fields: Any
    ) -> Any:
        """Add a node and return it. An input that is not a `Value` becomes a constant."""
        names = [one if isinstance(one, Value) else self.constant(one) for one in inputs]
        results = [self._fresh(kind) for _ in range(outputs)]
        node = self._graph.node.add(op_type=kind, domain=domain, input=names, output=results)
        node.attribute.extend(library().helper.make_attribute(*pair) for pair in fields.items())
        return node

    def __call__(self, kind: str, *inputs: Any, **fields: Any) -> Value:
        return self.node(kind, inputs, **fields).output[0]

    def look_up(self, value: Value, keys: Any, numbers: Array, default: int) -> Value:
        """The number of the key that each cell equals, as int64."""
        tables = {"keys_tensor": keys, "values_tensor": numbers.astype(np.int64), "default_tensor": [default]}
        return self("LabelEncoder", value, domain=ML, **{name: tensor(one) for name, one in tables.items()})

    def clip(self, value: Value, low: Array | float, high: Array | float) -> Value:
        """Clip to limits that broadcast. Unlike Min and Max in some runtimes, it leaves NaN as it is."""
        value = self("Where", self("Less", value, low), low, value)
        return self("Where", self("Greater", value, high), high, value)

    def side_by_side(self, vectors: Sequence[Value]) -> Value:
        """A matrix of these columns. Stacking rows and transposing once is the quicker way to it."""
        first = self.constant([0])
        return self("Transpose", self("Concat", *(self("Unsqueeze", one, first) for one in vectors), axis=0))

    def _fresh(self, stem: str) -> Value:
        return self.claim(f"{stem}_{next(self._numbers)}")


def _describe(name: str, dtype: Any, shape: Sequence[int], about: str) -> Any:
    kind = library().helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return library().helper.make_tensor_value_info(name, kind, ["rows", *shape], about)
