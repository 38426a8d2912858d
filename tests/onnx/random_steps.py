"""The steps of a random graph. Each adds a node or a few, with attributes that ONNX allows."""

import math

import numpy as np
from onnx import helper
from random_graph import FLOATS, NUMBERS, TYPES, need

STEPS = []
INT64_MAX = 2**63 - 1


def step(function):
    STEPS.append(function)
    return function


def add_with_list(g, op, x, name, values, since, **attributes):
    """For a list that was an attribute, and is an input from the opset `since` on."""
    if g.opset >= since:
        return g.add(op, x, g.given(values), **attributes)
    return g.add(op, x, **{name: values}, **attributes)


def is_ordered(x):
    """The specification does not say where a NaN ranks."""
    return not np.isnan(x.array).any()


@step
def smooth(g):
    ops = "Exp Tanh Sigmoid Erf Softplus Softsign Sin Atan HardSwish Mish Gelu Elu Selu Celu"
    op = g.pick([*ops.split(), "LeakyRelu", "HardSigmoid"])
    has_alpha = op in ("Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid")
    g.add(op, g.operand(FLOATS), rounds=True, alpha=g.maybe(0.75) if has_alpha else None)


@step
def stepped(g):
    op = g.pick(["Abs", "Neg", "Relu", "Sign", "Floor", "Ceil", "Round", "Not", "ThresholdedRelu"])
    g.add(op, g.operand([np.bool_] if op == "Not" else NUMBERS, range(5), exact=True))


@step
def arithmetic(g):
    x = g.operand(NUMBERS, range(5))
    op = g.pick(["Add", "Sub", "Mul", "Min", "Max", "Sum", "Mean", "PRelu"])
    operands = [x, g.partner(x)]
    if op in ("Min", "Max", "Sum", "Mean") and g.chance():
        operands.append(g.partner(x))
    g.add(op, *operands[:: 1 if op == "PRelu" else g.pick([1, -1])], rounds=op == "Mean")


def with_formula_size(g):
    """A value whose size along one axis is computed from dynamic sizes, and is often 0 or 1."""
    x = g.operand(FLOATS)
    axis, shape = g.between(0, x.rank - 1), x.shape
    if g.chance():
        shape[axis] = g.between(0, 1)
        return g.add("Concat", x, g.data(shape, fed=1), axis=axis)
    start, end = g.pick([(0, 1), (-1, INT64_MAX), (1, INT64_MAX), (0, -1), (1, 2), (0, 2)])
    return g.add("Slice", x, *(g.given([number], fed=0) for number in (start, end, axis)))


@step
def stretching(g):
    x = with_formula_size(g)
    wider = g.data([g.size() if size == 1 else size for size in x.shape], fed=1)
    other = g.pick([wider, wider, g.operand(FLOATS)])
    if g.chance(0.3):
        g.add("Expand", x, g.add("Shape", other))
    else:
        g.add(g.pick(["Add", "Mul"]), *[x, other][:: g.pick([1, -1])])


@step
def computed_rank_or_shape(g):
    x = with_formula_size(g)
    if g.chance():
        g.add("Squeeze", x)
        return
    sizes = g.add("Shape", g.data([g.pick([0, size]) for size in x.shape[:-1]], fed=1))
    g.add("Reshape", x, g.add("Concat", sizes, g.given([g.pick([-1, x.shape[-1]])]), axis=0))


@step
def division(g):
    x = g.operand(NUMBERS, exact=True)
    divisor = g.given(g.pick([-3, -2, 2, 3]), x.dtype)
    if g.chance():
        g.add("Mod", x, divisor, fmod=1 if x.dtype.kind == "f" else g.maybe(1))
    elif g.chance():
        g.add("Div", x, divisor, rounds=x.dtype.kind == "f")
    else:
        g.add("Pow", x, g.given(g.between(0, 3), g.pick(NUMBERS)), rounds=x.dtype.kind == "f")


@step
def choice(g):
    x = g.operand(NUMBERS, exact=True)
    mask = g.add(g.pick(["Less", "Greater", "Equal", "LessOrEqual"]), x, g.partner(x))
    if g.chance():
        mask = g.add(g.pick(["And", "Or", "Xor"]), mask, g.partner(mask))
    g.add("Where", mask, x, g.partner(x))


@step
def clip(g):
    x = g.operand(NUMBERS)
    low, high = g.maybe(float(g.between(-2, 1))), g.maybe(float(g.between(-1, 2)))
    if g.opset >= 11:
        g.add("Clip", x, g.given(low, x.dtype), g.given(high, x.dtype))
    else:
        g.add("Clip", x, min=low, max=high)


@step
def cast(g):
    x, to = g.operand(exact=True), np.dtype(g.pick(TYPES))
    need(
        x.array.size == 0
        or (x.array.max() < 32 and x.array.min() > (-1 if to.kind == "u" else -32))
    )
    g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


@step
def reduction(g):
    kind = g.pick(["Sum", "Max", "Min", "Prod", "SumSquare", "L1", "Mean", "L2", "LogSumExp"])
    rounds = kind in ("Mean", "L2", "LogSumExp", "Prod")
    x = g.operand(FLOATS if rounds else NUMBERS)
    need(x.array.size > 0)
    since = 13 if kind == "Sum" else 18
    axes = g.axes(x.rank) if g.chance(0.8) else None
    options = {"keepdims": g.maybe(0), "noop_with_empty_axes": g.maybe(1, since), "rounds": rounds}
    add_with_list(g, f"Reduce{kind}", x, "axes", axes, since, **options)


@step
def position(g):
    x = g.operand(NUMBERS, exact=True)
    need(x.array.size > 0 and is_ordered(x))
    axis = g.axis(x.rank)
    if g.chance():
        last = g.maybe(1, since=12)
        op = g.pick(["ArgMax", "ArgMin"])
        g.add(op, x, axis=axis, keepdims=g.maybe(0), select_last_index=last)
    else:
        count = g.given([g.between(1, x.shape[axis])])
        g.add("TopK", x, count, outputs=2, axis=axis, largest=g.maybe(0, since=11))


@step
def softmax(g):
    x = g.operand(FLOATS, range(2, 5), exact=True)
    g.add(
        g.pick(["Softmax", "LogSoftmax", "Hardmax"]), x, axis=g.maybe(g.axis(x.rank)), rounds=True
    )


@step
def cumulative(g):
    x = g.operand(NUMBERS)
    g.add("CumSum", x, g.given(g.axis(x.rank)), exclusive=g.maybe(1), reverse=g.maybe(1))


@step
def normalization(g):
    x = g.operand(FLOATS, range(3, 5), exact=True)
    need(x.array.size > 0)
    op = g.pick(["Layer", "Instance", "Batch", "Lp", "LRN"])
    options = {"epsilon": 0.25, "rounds": True}
    channels = [g.data(x.shape[1:2]) for _ in range(3)]
    if op == "Layer":
        axis = g.axis(x.rank)
        scale, bias = g.data(x.shape[axis:]), g.maybe(g.data(x.shape[axis:]))
        g.add("LayerNormalization", x, scale, bias, axis=axis, outputs=g.pick([1, 3]), **options)
    elif op == "Instance":
        g.add("InstanceNormalization", x, *channels[:2], **options)
    elif op == "Batch":
        g.add("BatchNormalization", x, *channels, g.add("Abs", g.data(x.shape[1:2])), **options)
    elif op == "Lp":
        g.add("LpNormalization", x, axis=g.axis(x.rank), p=g.maybe(1), rounds=True)
    else:
        g.add("LRN", x, size=g.pick([1, 3, 5]), alpha=0.5, beta=g.maybe(0.5), rounds=True)


@step
def matmul(g):
    x = g.operand(NUMBERS)
    batch = [g.pick([1, size]) for size in x.shape[g.between(0, 2) : -2]]
    right = [*batch, x.shape[-1], g.size()] if g.chance(0.8) else x.shape[-1:]
    g.add("MatMul", x, g.data(right, x.dtype))


@step
def gemm(g):
    x = g.operand(FLOATS, [2])
    first, second = g.pick([1, -1]), g.pick([1, -1])
    (rows, depth), columns = x.shape[::first], g.size()
    bias = g.maybe(g.data(g.pick([[], [columns], [rows, 1], [rows, columns]])))
    options = {"transA": int(first < 0), "transB": int(second < 0)}
    y = g.data([depth, columns][::second])
    g.add("Gemm", x, y, bias, alpha=g.maybe(0.5), beta=g.maybe(-2.0), **options)


@step
def einsum(g):
    x = g.operand(FLOATS)
    sizes = dict(zip("abcd", x.shape, strict=False)) | {"e": g.size()}
    need(all(sizes.values()))  # ONNX Runtime divides by each size, and crashes.
    other, result = ("".join(g.random.permutation(list(sizes))[: g.between(1, 3)]) for _ in "12")
    left = "abcd"[: x.rank]
    equation = f"{left},{other}" + g.pick(["", f"->{result}"])
    y = g.data([sizes[label] for label in other])
    # An infinity times a sum is infinite, but times each of its terms it may give NaN.
    need(not np.isinf(x.array).any() and not np.isinf(y.array).any())
    g.add("Einsum", x, y, equation=equation)


def window(g, x, dilated=True):
    """The attributes of a window that fits `x`."""
    rank = x.rank - 2
    kernel = [g.between(1, min(size, 3)) for size in x.shape[2:]]
    options = {"kernel_shape": kernel, "strides": g.maybe(g.each_between(rank, 1, 3))}
    if g.chance(0.3):
        return options | {"auto_pad": g.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    dilations = [
        g.between(1, 2 if 2 * k <= n else 1) for k, n in zip(kernel, x.shape[2:], strict=True)
    ]
    pads = g.maybe([g.between(0, size - 1) for size in kernel * 2])
    return options | {"pads": pads, "dilations": g.maybe(dilations) if dilated else None}


@step
def convolution(g):
    x = g.operand(FLOATS, range(3, 6))
    need(x.array.size > 0)
    options, channels = window(g, x), x.shape[1]
    groups = g.pick([n for n in (1, 1, 2, 3, channels) if channels % n == 0])
    features = g.between(1, 3)
    bias = g.maybe(g.data([groups * features]))
    if g.chance():
        weights = g.data([groups * features, channels // groups, *options["kernel_shape"]])
        g.add("Conv", x, weights, bias, group=groups, **options)
        return
    # ONNX Runtime's result is shorter than the specification's if a stride exceeds the kernel.
    need(
        "auto_pad" not in options
        or all(np.less_equal(options["strides"] or 1, options["kernel_shape"]))
    )
    weights = g.data([channels, features, *options["kernel_shape"]])
    extra = [g.between(0, stride - 1) for stride in options["strides"] or []]
    g.add("ConvTranspose", x, weights, bias, group=groups, output_padding=extra or None, **options)


@step
def pooling(g):
    x = g.operand(FLOATS, range(3, 6), exact=True)
    need(x.array.size > 0)
    op = g.pick(["Max", "Max", "Average", "Average", "Lp", "GlobalAverage", "GlobalMax"])
    options = {} if op.startswith("Global") else window(g, x)
    if "pads" in options:
        options["ceil_mode"] = g.maybe(1, since=10)
    if op == "Average":
        options["count_include_pad"] = g.maybe(1)
    if op == "Max" and g.chance():
        options |= {"outputs": 2, "storage_order": g.maybe(1)}
    g.add(f"{op}Pool", x, rounds="Max" not in op, **options)


@step
def resize(g):
    x = g.operand(FLOATS, [4])
    need(x.array.size > 0 and g.opset >= 13)
    mode = g.pick(["nearest", "linear", "cubic"])
    places = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    options = {"mode": mode, "coordinate_transformation_mode": g.pick(places), "rounds": True}
    # Powers of two keep clear of ties that rounding decides.
    scales = [1, 1, g.pick([0.5, 2, 4]), g.pick([0.5, 1, 2])]
    if mode == "nearest":
        need(options["coordinate_transformation_mode"] != "align_corners")
        options["nearest_mode"] = g.maybe(g.pick(["round_prefer_ceil", "floor", "ceil"]))
    if mode == "cubic":
        options |= {"exclude_outside": g.maybe(1), "cubic_coeff_a": g.maybe(-0.5)}
    if mode == "nearest" or g.chance():
        g.add("Resize", x, None, g.given(scales, np.float32), **options)
    else:
        g.add("Resize", x, None, None, g.given([*x.shape[:2], g.size(), g.size()]), **options)


@step
def transpose(g):
    x = g.operand()
    g.add("Transpose", x, perm=g.maybe(g.random.permutation(x.rank).tolist()))


@step
def reshape(g):
    x = g.operand()
    cut = g.between(0, x.rank)
    if g.chance(0.3):
        g.add("Flatten", x, axis=cut if cut == x.rank else g.signed(cut, x.rank))
        return
    need(x.array.size > 0)
    rest = math.prod(x.shape[cut:])
    tail = g.pick([[-1], [rest], [-1, 1], [math.gcd(rest, 6), -1]])
    if g.chance():
        g.add("Reshape", x, g.given([g.pick([0, size]) for size in x.shape[:cut]] + tail))
        return
    sizes = g.add("Gather", g.add("Shape", x), g.given(g.random.permutation(cut), fed=0))
    g.add("Reshape", x, g.add("Concat", sizes, g.given(tail), axis=0))


@step
def unit_axes(g):
    x = g.operand(ranks=range(5))
    ones = [g.signed(axis, x.rank) for axis, size in enumerate(x.shape) if size == 1]
    if ones and g.chance(0.7):
        add_with_list(g, "Squeeze", x, "axes", ones[g.between(0, len(ones) - 1) :], 13)
    else:
        count = g.between(1, 2)
        add_with_list(g, "Unsqueeze", x, "axes", g.axes(x.rank + count, count), 13)


@step
def repeat(g):
    x = g.operand()
    if g.chance():
        g.add("Tile", x, g.given(g.each_between(x.rank, 1, 2)))
    else:
        shape = [g.size() if size == 1 else g.pick([1, size]) for size in [1, *x.shape]]
        g.add("Expand", x, g.given(shape[g.between(0, x.rank) :]))


@step
def slicing(g):
    x = g.operand()
    axes = g.axes(x.rank)
    starts, ends = (
        [g.pick([g.between(-9, 9), g.between(-3, 3), far]) for _ in axes]
        for far in (0, g.pick([INT64_MAX, -INT64_MAX]))
    )
    if g.opset < 10:
        g.add("Slice", x, starts=starts, ends=ends, axes=axes)
        return
    # Going backwards, ONNX Runtime takes the largest end for the smallest.
    steps = g.maybe([g.pick([1, 2, 3, -1, -2][: 3 if end == INT64_MAX else 5]) for end in ends])
    g.add("Slice", x, *map(g.given, (starts, ends, axes, steps)))


@step
def concat(g):
    x = g.operand()
    axis, shape = g.axis(x.rank), x.shape
    shape[axis] = g.between(0, 3)
    pieces = [x, g.data(shape, x.dtype), x][g.between(0, 1) : g.between(2, 3)]
    g.add("Concat", *pieces, axis=axis)


@step
def split(g):
    x = g.operand()
    axis = g.axis(x.rank)
    first, count = g.between(0, x.shape[axis]), g.between(2, 3)
    if g.chance():
        add_with_list(
            g, "Split", x, "split", [first, x.shape[axis] - first], 13, axis=axis, outputs=2
        )
    else:
        g.add("Split", x, axis=axis, outputs=count, num_outputs=count if g.opset >= 18 else None)


@step
def pad(g):
    x = g.operand(NUMBERS)
    need(x.array.size > 0)
    mode = g.pick(["constant", "constant", "edge", "reflect", "wrap"][: 5 if g.opset >= 19 else 4])
    axes = g.maybe(g.axes(x.rank), since=18)
    sizes = [x.shape[axis] for axis in axes or range(x.rank)]
    pads = [
        g.between(-((size - 1) // 2) if g.chance(0.2) else 0, min(size - 1, 2))
        for size in sizes * 2
    ]
    if g.opset < 11:
        g.add("Pad", x, pads=pads, mode=mode, value=g.maybe(1.5))
    else:
        g.add("Pad", x, g.given(pads), g.given(g.maybe(3), x.dtype), g.given(axes), mode=mode)


def indices(g, size, shape):
    need(size > 0)
    return g.random.integers(-size if g.opset >= 11 else 0, size, shape)


@step
def gather(g):
    x = g.operand()
    axis = g.axis(x.rank)
    op = g.pick(["Gather", "GatherElements", "GatherND"])
    if op == "GatherND":
        batch = g.between(0, x.rank - 1) if g.opset >= 12 else 0
        shape = x.shape[:batch] + g.each_between(g.between(0, 2), 1, 3)
        sizes = x.shape[batch : g.between(batch + 1, x.rank)]
        points = np.stack([indices(g, size, shape) for size in sizes], -1)
        g.add(op, x, g.given(points), batch_dims=batch or None)
        return
    shape = g.each_between(g.between(0, 2), 1, 4)
    if op == "GatherElements":
        shape = [g.between(1, size) for size in x.shape]
    chosen = g.given(indices(g, x.shape[axis], shape), g.pick([np.int32, np.int64]), fed=0.5)
    g.add(op, x, chosen, axis=axis)


@step
def scatter(g):
    x = g.operand(NUMBERS)
    need(x.array.size > 0)
    how = g.maybe(g.pick(["add", "mul", "max", "min"]), since=18)
    axis = g.axis(x.rank) if g.chance() else 0
    # With no reduction, no element may be written twice.
    places = indices(g, x.shape[axis], 3) if how else g.random.permutation(x.shape[axis])[:3]
    if axis == 0 and g.chance():
        updates = g.data([len(places), *x.shape[1:]], x.dtype)
        need(how not in ("max", "min") or (is_ordered(x) and is_ordered(updates)))
        g.add("ScatterND", x, g.given(places[:, None]), updates, reduction=how)
        return
    shape = [g.between(1, size) for size in x.shape]
    del shape[axis]
    chosen = np.moveaxis(np.broadcast_to(places, [*shape, len(places)]), -1, axis)
    updates = g.data(chosen.shape, x.dtype)
    need(how not in ("max", "min") or (is_ordered(x) and is_ordered(updates)))
    g.add("ScatterElements", x, g.given(chosen), updates, axis=axis, reduction=how)


@step
def selection(g):
    x = g.operand(NUMBERS, exact=True)
    need(x.array.size > 0)
    op, axis = g.pick(["NonZero", "Compress", "Unique"]), g.maybe(g.axis(x.rank))
    if op == "NonZero":
        g.add(op, x)
    elif op == "Compress":
        length = g.between(1, x.array.size if axis is None else x.shape[axis])
        g.add(op, x, g.data([length], np.bool_), axis=axis)
    else:
        g.add(op, x, axis=axis, sorted=g.between(0, 1), outputs=4)


@step
def blocks(g):
    x = g.operand(FLOATS, [4])
    op = g.pick(["DepthToSpace", "SpaceToDepth", "Trilu"])
    if op == "Trilu":
        g.add(op, x, g.given(g.maybe(g.between(-3, 3))), upper=g.maybe(0))
        return
    x = g.add("Tile", x, g.given([1, 4, 1, 1] if op == "DepthToSpace" else [1, 1, 2, 2]))
    g.add(op, x, blocksize=2, mode=g.maybe("CRD", since=11) if op == "DepthToSpace" else None)


@step
def creation(g):
    op, dtype = g.pick(["Range", "OneHot", "ConstantOfShape"]), g.pick(NUMBERS)
    if op == "Range":
        ends = [g.between(-4, 4), g.between(-9, 9), g.pick([-2, -1, 1, 3])]
        g.add(op, *(g.given(number, dtype) for number in ends))
    elif op == "OneHot":
        need(g.opset >= 11)  # ONNX Runtime counts negative indices from the end before that too.
        x = g.operand([np.int64], range(1, 4), exact=True)
        g.add(op, x, g.given(g.size()), g.given([2, 5], dtype), axis=g.maybe(g.axis(x.rank + 1)))
    else:
        g.add(op, g.add("Shape", g.operand(), start=g.maybe(g.between(-5, 2), since=15)))


@step
def quantization(g):
    x, dtype = g.operand(FLOATS, exact=True), g.pick([np.int8, np.uint8])
    need(np.all(np.abs(x.array) < 1e6))  # ONNX Runtime converts to i32 before it saturates.
    axis = g.maybe(g.axis(x.rank), since=13)
    shape = [] if axis is None else [x.shape[axis]]
    scale = g.given(2.0 ** g.random.integers(-6, 2, shape), np.float32)
    zero = g.given(g.random.integers(0, 5, shape), dtype)
    g.add(
        "DequantizeLinear",
        g.add("QuantizeLinear", x, scale, zero, axis=axis),
        scale,
        zero,
        axis=axis,
    )
