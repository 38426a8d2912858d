"""The cases of the `ops` suite: single ONNX ops, each at several sizes, axes and types."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from catalog import Array

F16, F32, F64, I8, U8, I32, I64 = (
    np.dtype(name) for name in ["f2", "f4", "f8", "i1", "u1", "i4", "i8"]
)
BOOL = np.dtype(bool)


@dataclass(frozen=True)
class Data:
    """An operand of random elements in [low, high). A weight is a constant of the model."""

    shape: tuple[int, ...]
    type: np.dtype[Any] = F32
    low: float = -3
    high: float = 3
    is_weight: bool = False

    def make(self, random: np.random.Generator) -> Array:
        if self.type == BOOL:
            return random.random(self.shape) < 0.5
        return random.uniform(self.low, self.high, self.shape).astype(self.type)

    def __str__(self) -> str:
        name = "bool" if self.type == BOOL else f"{self.type.kind}{8 * self.type.itemsize}"
        return "x".join([*map(str, self.shape), name])


@dataclass(frozen=True)
class Case:
    op: str
    # Each is Data, a constant array, or None for an optional input that is left out.
    operands: tuple[Data | Array | None, ...]
    attributes: dict[str, Any]
    results: int
    opset: int

    def __str__(self) -> str:
        shown = [
            str(x) if isinstance(x, Data) else str(x.round(2).tolist())
            for x in self.operands
            if x is not None and (isinstance(x, Data) or x.size <= 8)
        ]
        return " ".join(
            [self.op, *shown, *(f"{key}={value}" for key, value in self.attributes.items())]
        )


def case(op: str, *operands: Any, results: int = 1, opset: int = 23, **attributes: Any) -> Case:
    given = tuple(x if x is None or isinstance(x, Data) else np.asarray(x) for x in operands)
    return Case(op, given, attributes, results, opset)


def data(*shape: int, type: np.dtype[Any] = F32, low: float = -3, high: float = 3) -> Data:
    return Data(shape, type, low, high)


def weight(*shape: int, type: np.dtype[Any] = F32, low: float = -0.1, high: float = 0.1) -> Data:
    return Data(shape, type, low, high, is_weight=True)


def indices(*shape: int, below: int) -> Data:
    return Data(shape, I64, 0, below)


# One fits a core's cache, and the other does not.
SMALL, LARGE = (256, 512), (2048, 1500)
SIZES = ((SMALL, F32), (LARGE, F32), (SMALL, F16), (SMALL, F64))
# A tensor, and an axis to work along.
LINES = (
    ((512, 1000), 1),
    ((512, 1000), 0),
    ((2, 500_000), 1),
    ((32, 64, 196), 1),
    ((100_000, 5), 1),
)


def elementwise() -> Iterator[Case]:
    anywhere = """Abs Neg Floor Ceil Round Sign Exp Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Relu
        Sigmoid Softplus Softsign Elu Selu Celu LeakyRelu HardSigmoid HardSwish Mish Gelu
        ThresholdedRelu Shrink IsNaN IsInf"""
    ranges = [
        (anywhere, -3.0, 3.0),
        ("Log Sqrt Reciprocal Acosh", 1, 9),
        ("Asin Acos Atanh", -0.99, 0.99),
    ]
    for names, low, high in ranges:
        for op in names.split():
            yield from (case(op, Data(shape, type, low, high)) for shape, type in SIZES)
    for op in ["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "PRelu", "Greater", "Equal"]:
        for shape, type in (*SIZES, (SMALL, I32), (SMALL, I64)):
            yield case(op, Data(shape, type, 1, 5), Data(shape, type, 1, 5))
        yield case(op, data(8, 64, 49, 7, low=1, high=5), data(64, 1, 1, low=1, high=5))
    for shape in (SMALL, LARGE):
        yield case("Mod", Data(shape, I32, 0, 1e6), Data(shape, I32, 1, 99))
        yield case("Mod", Data(shape, F32, 0, 99), Data(shape, F32, 1, 9), fmod=1)
        yield case("Where", Data(shape, BOOL), Data(shape), Data(shape))
        yield case("Clip", Data(shape), np.float32(0), np.float32(1))
        yield case("Sum", Data(shape), Data(shape), Data(shape))
        yield case("BitwiseXor", Data(shape, I32, 0, 99), Data(shape, I32, 0, 99))
        yield case("And", Data(shape, BOOL), Data(shape, BOOL))
        yield case("Not", Data(shape, BOOL))
        yield case("QuantizeLinear", Data(shape), np.float32(0.03), np.uint8(128))
        yield case("DequantizeLinear", Data(shape, I8, -99, 99), np.float32(0.03))
        yield case("DynamicQuantizeLinear", Data(shape), results=3)
    for source, to in ((F32, 10), (F16, 1), (F32, 7), (I64, 1), (U8, 1), (F64, 1)):
        yield case("Cast", Data(LARGE, source, 0, 99), to=to)


def along_axes() -> Iterator[Case]:
    for shape, axis in LINES:
        x = Data(shape)
        for op in ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]:
            yield case(f"Reduce{op}", x, [axis])
        yield case("ReduceProd", Data(shape, F32, 0.999, 1.001), [axis])
        for op in ["ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"]:
            yield case(op, x, axis=axis)
        yield case("CumSum", x, np.int64(axis))
        for k in (5, shape[axis]):
            yield case("TopK", x, [k], axis=axis, results=2)
    for type in (F16, F64, I32, I64):
        x = Data((512, 1000), type, 0, 50)
        yield from (case(op, x, [1]) for op in ("ReduceSum", "ReduceMax"))
        yield case("ArgMax", x, axis=1)
        yield case("TopK", x, [10], axis=1, results=2)
        yield case("CumSum", x, np.int64(1))
    yield case("TopK", data(1, 150_000), [50], results=2)
    for shape in ((128, 768), (3136, 96), (2048, 2048)):
        yield case("LayerNormalization", Data(shape), weight(shape[1]), weight(shape[1]))
        yield case("RMSNormalization", Data(shape), weight(shape[1]))
    for image in ((1, 64, 112, 112), (4, 320, 16, 16)):
        x, each = Data(image), weight(image[1], low=0.5, high=2)
        yield case("InstanceNormalization", x, each, each)
        yield case("GroupNormalization", x, each, each, num_groups=32)
        yield case("BatchNormalization", x, each, each, each, each)
        yield case("LRN", x, size=5)
    for shape in ((256, 512), (4, 65536), (300, 400), (16, 4099)):
        yield case("DFT", data(*shape, 2))
        yield case("DFT", data(*shape, 1), onesided=1)
    yield from (case("STFT", data(1, 160_000, 1), np.int64(160), weight(n)) for n in (400, 512))


def movement() -> Iterator[Case]:
    for type in (F32, U8, I64):
        yield case("Transpose", Data((1000, 1100), type, 0, 99))
    for perm in ([0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3]):
        yield from (
            case("Transpose", Data(x), perm=perm) for x in ((2, 64, 56, 56), (4, 3, 224, 224))
        )
    image = data(4, 64, 56, 56)
    for axis in (0, 1, 3):
        yield case("Concat", image, image, axis=axis)
        yield case("Split", image, axis=axis, num_outputs=2, results=2)
        yield case("Slice", image, [1], [999], [axis], [2])
        yield case("Gather", image, indices(image.shape[axis], below=image.shape[axis]), axis=axis)
        at = indices(*image.shape, below=image.shape[axis])
        yield case("GatherElements", image, at, axis=axis)
        yield case("ScatterElements", image, at, image, axis=axis, reduction="add")
        yield case("Compress", image, data(image.shape[axis], type=BOOL), axis=axis)
    for mode in ("constant", "reflect", "edge"):
        yield case("Pad", image, [0, 0, 2, 2] * 2, mode=mode)
    for width in (4, 512):
        rows, table = 500_000 // width, data(1_000_000 // width, width)
        yield case("Gather", table, indices(rows, below=2 * rows))
        yield case("GatherND", table, indices(rows, 1, below=2 * rows))
        yield case(
            "ScatterND", table, indices(rows, 1, below=2 * rows), data(rows, width), reduction="max"
        )
        yield case("Tile", table, [1, 2])
        yield case("Expand", data(rows, 1), [rows, width])
        yield case("OneHot", indices(rows, below=width), np.int64(width), np.array([0, 1], F32))
        yield case("Trilu", table)
        yield case("NonZero", data(rows, width, type=BOOL))
    for block in (2, 4):
        yield case("DepthToSpace", image, blocksize=block)
        yield case("SpaceToDepth", image, blocksize=block)
    yield from (case("Unique", indices(200_000, below=n), results=4) for n in (1000, 1 << 30))
    for boxes in (500, 5000):
        corners, scores = data(1, boxes, 4, low=0, high=100), data(1, 4, boxes, low=0, high=1)
        yield case("NonMaxSuppression", corners, scores, [100], np.array([0.5], F32))


def matmuls() -> Iterator[Case]:
    for m, k, n in (
        (1, 2048, 2048),
        (4, 1024, 4096),
        (128, 768, 768),
        (1000, 1000, 1000),
        (5000, 64, 10),
    ):
        yield case("MatMul", data(m, k), weight(k, n))
        yield case("MatMul", data(m, k), data(k, n))
        yield case("Gemm", data(m, k), data(n, k), transB=1)
    yield case("Gemm", data(512, 300), data(512, 400), transA=1)
    for type in (F16, F64, I32):
        yield case("MatMul", data(256, 512, type=type), data(512, 256, type=type))
    yield from (case("MatMul", data(b, n, n), data(b, n, n)) for b, n in ((20_000, 4), (200, 49)))
    for m in (1, 128):
        yield case(
            "MatMulInteger",
            Data((m, 2048), U8, 0, 255),
            weight(2048, 1024, type=I8, low=-60, high=60),
        )
    yield case("Einsum", data(8, 128, 12, 64), data(8, 128, 12, 64), equation="bqhd,bkhd->bhqk")
    yield case("Einsum", data(2000, 300), data(2000, 300), equation="ij,ij->i")
    for queries, keys, shared in (
        (128, 128, 12),
        (2048, 2048, 12),
        (1, 4096, 12),
        (1, 4096, 3),
        (49, 49, 12),
    ):
        cache = data(1, shared, keys, 64)
        yield case(
            "Attention", data(1, 12, queries, 64), cache, cache, is_causal=int(queries > 100)
        )
    for batch, steps in ((1, 100), (32, 20)):
        for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
            first, second = (
                weight(1, gates * 256, 128),
                weight(1, gates * 256, 256, low=-0.05, high=0.05),
            )
            yield case(op, data(steps, batch, 128), first, second, hidden_size=256)


def convolution(op: str, image: tuple[int, ...], features: int, size: int, **options: Any) -> Case:
    """`image` has no batch. A number among the options stands for each spatial axis."""
    rank, group = len(image) - 1, options.pop("group", 1)
    pads = options.pop("pads", size // 2 * options.get("dilations", 1))
    channels = (features, image[0] // group) if op == "Conv" else (image[0], features // group)
    spread: dict[str, Any] = {name: [value] * rank for name, value in options.items()}
    filters = weight(*channels, *[size] * rank)
    return case(op, data(1, *image), filters, pads=[pads] * 2 * rank, group=group, **spread)


def images() -> Iterator[Case]:
    layers: list[tuple[tuple[int, ...], int, int, dict[str, int]]] = [
        ((64, 56, 56), 64, 3, {}),
        ((256, 14, 14), 1024, 1, {}),
        ((3, 224, 224), 64, 7, {"strides": 2}),
        ((1, 256, 256), 16, 3, {}),
        ((64, 128, 128), 1, 3, {}),
        ((32, 128, 128), 3, 7, {}),
        ((256, 32, 32), 256, 3, {"dilations": 12}),
        ((128, 28, 28), 128, 3, {"group": 32}),
        ((256, 28, 28), 256, 3, {"group": 4}),
        ((144, 56, 56), 144, 3, {"group": 144}),
        ((96, 56, 56), 96, 7, {"group": 96}),
        ((128, 28, 28), 128, 31, {"group": 128}),
        ((128, 4000), 128, 7, {"dilations": 5}),
        ((1, 64000), 512, 10, {"strides": 5}),
        ((256, 1000), 256, 31, {"group": 256}),
        ((64, 8, 28, 28), 64, 3, {}),
        ((1, 32, 64, 64), 16, 3, {}),
    ]
    yield from (convolution("Conv", x, n, size, **options) for x, n, size, options in layers)
    yield convolution("ConvTranspose", (128, 32, 32), 64, 2, strides=2, pads=0)
    yield convolution("ConvTranspose", (128, 32, 32), 64, 4, strides=2, pads=1)
    yield convolution("ConvTranspose", (64, 64, 64), 3, 3, strides=2)
    yield convolution("ConvTranspose", (256, 400), 128, 16, strides=8, pads=4)
    yield convolution("ConvTranspose", (32, 8, 16, 16), 32, 2, strides=2, pads=0)
    for image in ((1, 64, 112, 112), (1, 512, 14, 14), (1, 3, 480, 640)):
        x = Data(image)
        for op in ("MaxPool", "AveragePool", "LpPool"):
            yield case(op, x, kernel_shape=[2, 2], strides=[2, 2])
            yield case(op, x, kernel_shape=[3, 3], pads=[1] * 4)
        yield from (case(op, x) for op in ("GlobalAveragePool", "GlobalMaxPool"))
        for mode in ("nearest", "linear", "cubic"):
            yield from (
                case("Resize", x, None, np.array([1, 1, s, s], F32), mode=mode) for s in (2, 0.6)
            )
        yield case("GridSample", x, data(1, *image[2:], 2, low=-1, high=1))
    for side in (7, 14):
        boxes = np.tile(np.array([[3, 5, 30, 41], [10, 2, 19, 22]], F32), (50, 1))
        sizes = {"output_height": side, "output_width": side, "sampling_ratio": 2}
        # ONNX Runtime lacks its later versions.
        yield case("RoiAlign", data(1, 256, 50, 50), boxes, np.zeros(100, I64), opset=16, **sizes)


KINDS: tuple[Callable[[], Iterator[Case]], ...] = (
    elementwise,
    along_axes,
    movement,
    matmuls,
    images,
)


def all_cases() -> list[Case]:
    return [each for kind in KINDS for each in kind()]
