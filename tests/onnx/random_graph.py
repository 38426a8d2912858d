"""A random ONNX graph under construction. ONNX Runtime computes each node as it is added."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from small_models import IR_VERSION

SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13]
FLOATS = [np.float32]
NUMBERS = [np.float32, np.float32, np.float32, np.float64, np.int32, np.int64]
TYPES = [*NUMBERS, np.float16, np.int8, np.uint8, np.bool_]
MOST_ELEMENTS = 20_000
# No product of two finite floats overflows, so the order of a sum cannot decide whether it does.
LARGEST_FLOAT = 1e16
# The ops whose rounding depends on the order in which they add or multiply.
SUMS = {"Sum", "ReduceSum", "ReduceSumSquare", "ReduceL1", "CumSum", "MatMul", "Gemm", "Einsum"}
SUMS |= {"Conv", "ConvTranspose", "ScatterND", "ScatterElements"}


class UnsuitableError(Exception):
    """The step is given up, and leaves nothing behind."""


def need(condition):
    if not condition:
        raise UnsuitableError


@dataclass
class Value:
    name: str
    array: np.ndarray
    # Whether every engine gives just these numbers, so that they may be rounded or compared.
    exact: bool = True
    # Whether engines may differ in it even when its node has the same inputs.
    rounded: bool = False

    @property
    def shape(self):
        return list(self.array.shape)

    @property
    def rank(self):
        return self.array.ndim

    @property
    def dtype(self):
        return self.array.dtype


def port(value, shape):
    return helper.make_tensor_value_info(
        value.name, helper.np_dtype_to_tensor_dtype(value.dtype), shape
    )


def is_small_and_round(array):
    numbers = array.astype(np.float64)
    return bool(np.all(np.abs(numbers) <= 256) and np.all(numbers * 64 % 1 == 0))


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick([9, 11, 12, 13, 14, 17, 18, 19, 21, 22])
        self.dynamic = self.pick([0, 0, 0.3, 0.7, 1])
        self.hard = self.chance(0.6)
        self.sizes = self.pick([SIZES, SIZES, [0, 1, 1, 1, 2, 3]])
        self.nodes, self.constants, self.inputs, self.ports, self.results = [], [], [], [], []
        self.names = 0

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.random.random() < share)

    def between(self, low, high):
        need(low <= high)
        return int(self.random.integers(low, high, endpoint=True))

    def each_between(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def size(self):
        return self.pick(self.sizes)

    def signed(self, index, count):
        """Half of the time counted from the end, where the opset allows."""
        return index - count if self.opset >= 11 and self.chance() else index

    def axis(self, rank):
        return self.signed(self.between(0, rank - 1), rank)

    def axes(self, rank, count=None):
        chosen = self.random.permutation(rank)[: count or self.between(1, rank)]
        return [self.signed(int(axis), rank) for axis in chosen]

    def maybe(self, value, since=0):
        """None stands for an attribute or input that is left out."""
        return value if self.opset >= since and self.chance() else None

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def size_name(self, size):
        """Mostly one that equal sizes share."""
        return f"n{size}" if self.chance(0.7) else self.name()

    def given(self, array, dtype=np.int64, fed=0.2, dynamic=0):
        """A constant, or with the chance `fed` an input."""
        if array is None:
            return None
        value = Value(self.name(), np.asarray(array, dtype))
        if self.chance(fed):
            shape = [self.size_name(size) if self.chance(dynamic) else size for size in value.shape]
            self.inputs.append(value)
            self.ports.append(port(value, shape))
        else:
            self.constants.append(onnx.numpy_helper.from_array(value.array, value.name))
        return value

    def data(self, shape, dtype=np.float32, fed=0.4):
        """Small whole numbers, or halves, which in a hard graph are mostly spoiled."""
        kind = np.dtype(dtype).kind
        array = self.random.integers(0 if kind in "ub" else -4, 2 if kind == "b" else 5, shape)
        if kind == "f":
            array = array / 2
            if self.hard and dtype != np.float16 and array.size > 0 and self.chance(0.7):
                array = self.spoiled(array)
        return self.given(array, dtype, fed, self.dynamic)

    def spoiled(self, array):
        flat = array.ravel() + self.pick([0, 1]) * self.random.standard_normal(array.size)
        few = self.random.integers(flat.size, size=self.between(1, 2))
        match self.pick(["special", "outlier", "offset", "constant", "zeros", "cancel", "scale"]):
            case "special":
                flat[few] = self.random.choice([np.nan, np.inf, -np.inf], len(few))
            case "outlier":
                flat[few] = self.pick([1e4, -1e6, 1e12])
            case "offset":
                flat += self.pick([100, -1e4, 1e6])
            case "constant":
                flat[:] = self.pick([7.3, -1000.1, 1e-7])
            case "zeros":
                flat[few.min() : few.max() + flat.size // 2] = 0
            case "cancel":
                flat[::2] += 1e5
                flat[1::2] -= 1e5
            case "scale":
                flat *= self.pick([1e-12, 1e-4, 30, 1e7])
        return flat.reshape(array.shape)

    def operand(self, types=TYPES, ranks=range(1, 5), exact=False):
        """Mostly the latest result that fits."""
        fitting = [
            value
            for value in self.results
            if value.dtype in types and value.rank in ranks and (value.exact or not exact)
        ]
        if fitting and self.chance(0.8):
            return fitting[-1] if self.chance(0.7) else self.pick(fitting)
        return self.data([self.size() for _ in range(self.pick(ranks))], self.pick(types), fed=0.9)

    def partner(self, value, dtype=None):
        """New data that broadcasts with `value`."""
        shape = [1 if self.chance(0.3) else size for size in value.shape]
        return self.data(shape[self.between(0, value.rank) :], dtype or value.dtype)

    def add(self, op, *inputs, outputs=1, rounds=False, **attributes):
        """Returns the first result. `rounds` is for ops whose float results are not exact."""
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        names = [self.name() for _ in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, **attributes)
        used = list({x.name: x for x in inputs if x}.values())
        arrays = self.evaluate(node, used)
        for array in arrays:
            need(array.size <= MOST_ELEMENTS and array.ndim <= 6)
            need(array.size > 0 or 0 in self.sizes or self.chance(0.3))
            sizes = np.abs(array.astype(np.float64))
            if self.hard and array.dtype.kind == "f":
                need(np.all(sizes[np.isfinite(sizes)] <= LARGEST_FLOAT))
            else:
                need(np.all(sizes <= 256))
        if op in SUMS:
            rounds |= not all(map(is_small_and_round, [*arrays, *(x.array for x in used)]))
        exact = all(x.exact for x in used) and not rounds
        values = [
            Value(name, array, exact, rounds) for name, array in zip(names, arrays, strict=True)
        ]
        self.nodes.append(node)
        self.results += values
        return values[0]

    def evaluate(self, node, used):
        ports = [port(value, value.shape) for value in used]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        model = self.model_of([node], ports, []).SerializeToString()
        try:
            session = onnxruntime.InferenceSession(model, options)
            return session.run(None, {value.name: value.array for value in used})
        # It lacks the type, or the opset lacks the op. Its exceptions have no base of their own.
        except Exception as error:
            raise UnsuitableError from error

    def attempt(self, step):
        lists = [self.nodes, self.constants, self.inputs, self.ports, self.results]
        lengths = [len(each) for each in lists]
        try:
            step(self)
        except UnsuitableError:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]

    def model_of(self, nodes, ports, constants):
        outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output]
        graph = helper.make_graph(nodes, "random", ports, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def model(self):
        """Every value that a node makes is a result, whose rank is declared."""
        model = self.model_of(self.nodes, self.ports, self.constants)
        for output, value in zip(model.graph.output, self.results, strict=True):
            output.CopyFrom(port(value, [None] * value.rank))
        return model
