"""Sizes beyond 32 bits, and graphs that are very deep or wide. Large inputs are sparse files."""

import shutil

import numpy as np
import onnx
import pytest


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)


@pytest.fixture(autouse=True)
def leave_nothing(tmp_path):
    yield
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("shape", ["65537, 32769", "rows, columns"])
def test_a_tensor_of_more_than_two_to_the_31_elements(ingot, tmp_path, shape):
    model = f"""large (int8[{shape}] x, int64[2] chosen) => (y, peaks, rows, peak, column) {{
        one = Constant <value = int8 {{1}}> ()
        y = Add(x, one)
        last = Constant <value_ints = [-1]> ()
        peaks = ReduceMax <keepdims = 0> (y, last)
        rows = Gather(y, chosen)
        flat = Reshape(y, last)
        peak = ArgMax <keepdims = 0> (flat)
        turned = Transpose(y)
        column = Gather(turned, last)
    }}"""
    onnx.save(parse(model), tmp_path / "model.onnx")
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.int8, (65537, 32769))
    assert x.size > 2**31
    x[0, 1], x[40000, -1], x[-1, 3], x[-1, -1] = 3, 5, 7, 9
    names = ["y", "peaks", "rows", "peak", "column"]
    outputs = [f"--output=@{name}.npy" for name in names]
    ingot("run", "model.onnx", "--input=@x.npy", "--input=2xi64=65536,0", *outputs, timeout=None)

    y, peaks, rows, peak, column = (np.load(tmp_path / f"{n}.npy", mmap_mode="r") for n in names)
    for first in range(0, len(x), 64):
        assert np.array_equal(y[first : first + 64], x[first : first + 64] + 1)
    assert np.array_equal(peaks, x.max(axis=1) + 1)
    assert np.array_equal(rows, x[[65536, 0]] + 1)
    assert peak == x.size - 1
    assert np.array_equal(column[0], x[:, -1] + 1)


def test_a_model_of_more_than_two_gigabytes(ingot, tmp_path):
    depth, width = 16384, 33001
    weights = np.memmap(tmp_path / "weights", np.float32, "w+", shape=(depth + 1, width))
    random = np.random.default_rng(0)
    rows = np.append(random.choice(depth - 1, 50, replace=False), [depth - 1, depth])
    weights[rows] = random.integers(-3, 4, (len(rows), width))
    model = parse(f"large (float[2, {depth}] x) => (y) {{ p = MatMul(x, w) y = Add(p, bias) }}")
    for name, shape, offset in [("w", [depth, width], 0), ("bias", [width], depth * width * 4)]:
        tensor = model.graph.initializer.add(
            name=name, dims=shape, data_type=onnx.TensorProto.FLOAT
        )
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(offset))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    x = random.integers(-3, 4, (2, depth)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)

    ingot("compile", "model.onnx", "-o", "model.ingot", timeout=None)
    assert (tmp_path / "model.ingot").stat().st_size > 2**31
    ingot("run", "model.ingot", "--input=@x.npy", "--output=@y.npy", timeout=None)
    expected = x[:, rows[:-1]] @ weights[rows[:-1]] + weights[-1]
    assert np.array_equal(np.load(tmp_path / "y.npy"), expected)


# Each takes `x{n}`, and gives `x{m}`.
LAYERS = {
    "residual": "a{n} = MatMul(x{n}, w) b{n} = Relu(a{n}) c{n} = Add(b{n}, x{n})"
    " x{m} = LayerNormalization(c{n}, scale)",
    "attention": "k{n} = Transpose(x{n}) s{n} = MatMul(x{n}, k{n}) p{n} = Softmax(s{n})"
    " x{m} = MatMul(p{n}, x{n})",
    "elementwise": "a{n} = Mul(x{n}, scale) b{n} = Tanh(a{n}) x{m} = Add(b{n}, x0)",
    "shapes": "s{n} = Shape(x{n}) t{n} = Transpose(x{n}) r{n} = Reshape(t{n}, s{n})"
    " x{m} = Softmax(r{n})",
}


@pytest.mark.parametrize("rows", ["48", "rows"])
@pytest.mark.parametrize("kind", LAYERS)
def test_ten_times_the_depth_takes_at_most_twelve_times_as_long(cpu_seconds, tmp_path, kind, rows):
    def seconds(depth):
        layers = " ".join(LAYERS[kind].format(n=n, m=n + 1) for n in range(depth))
        ports = f"float[{rows}, 32] x0, float[32, 32] w, float[32] scale"
        onnx.save(parse(f"deep ({ports}) => (x{depth}) {{ {layers} }}"), tmp_path / "model.onnx")
        return cpu_seconds("compile", "model.onnx", "-o", "model.ingot")

    shallow, deep = seconds(100), seconds(1000)
    print(f"\n{kind}, {rows} rows: {shallow:.2f} s and {deep:.2f} s, {deep / shallow:.1f} times")
    assert deep < 12 * shallow


# Each makes `y{n}` from `x`. All of them are then joined by the op at the end.
BRANCHES = {
    "layers": ("a{n} = MatMul(x, w{n}) y{n} = Relu(a{n})", "Sum"),
    "pieces": ("y{n} = Mul(x, w{n})", "Concat <axis = 0>"),
    "slices": ("y{n} = Slice(x, from{n}, end, axis)", "Concat <axis = 0>"),
}


@pytest.mark.parametrize("rows", ["4096", "rows"])
@pytest.mark.parametrize("kind", BRANCHES)
def test_ten_times_the_width_takes_at_most_twelve_times_as_long(cpu_seconds, tmp_path, kind, rows):
    branch, join = BRANCHES[kind]

    def seconds(width):
        nodes = " ".join(branch.format(n=n) for n in range(width))
        last = f"y = {join} ({', '.join(f'y{n}' for n in range(width))})"
        model = parse(f"wide (float[{rows}, 32] x) => (y) {{ {nodes} {last} }}")
        arrays = {"end": np.array([-1]), "axis": np.array([0])}
        for n in range(width):
            arrays[f"w{n}"] = np.full((32, 32) if kind == "layers" else 32, n, np.float32)
            arrays[f"from{n}"] = np.array([-2 - n % 7])
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, arrays.values(), arrays))
        onnx.save(model, tmp_path / "model.onnx")
        return cpu_seconds("compile", "model.onnx", "-o", "model.ingot")

    narrow, wide = seconds(100), seconds(1000)
    print(f"\n{kind}, {rows} rows: {narrow:.2f} s and {wide:.2f} s, {wide / narrow:.1f} times")
    assert wide < 12 * narrow
