"""Calling a model: arrays of every kind, names, threads, state and errors."""

import array
import asyncio
import copy
import ctypes
import gc
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import ingot
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import ADD, COUNTER, SCALE, convert, parse_onnx

# tests/devices/emulate provides them.
DEVICES = ["cpu", "vulkan", "cuda", "hip"]
A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = A + 10


@pytest.fixture(scope="module")
def add():
    return ingot.compile(ADD, cache=False)


class OnlyDlpack:
    def __init__(self, x):
        self.x = x

    def __dlpack__(self, **options):
        return self.x.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        np.copy,
        read_only,
        unaligned,
        np.asfortranarray,
        memoryview,
        OnlyDlpack,
        np.ndarray.tolist,
        list,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: OnlyDlpack(np.asfortranarray(x)),
        lambda x: OnlyDlpack(read_only(x)),
        lambda x: memoryview(array.array("f", x.flat)).cast("B").cast("f", x.shape),
    ],
)
def test_any_array_is_an_input(add, disguise):
    total, product = add(disguise(A), B)
    assert_array_equal(total, A + B, strict=True)
    assert_array_equal(product, A * B, strict=True)


def test_broadcast_and_empty_arrays(add):
    assert_array_equal(add(np.broadcast_to(np.float32(2), (2, 3)), B)[0], B + 2)
    assert add(A[:0], B[:0])[0].shape == (0, 3)


@pytest.mark.parametrize("disguise", [np.asarray, read_only, OnlyDlpack])
def test_python_copies_neither_inputs_nor_results(add, disguise):
    import tracemalloc

    x = disguise(np.ones((1 << 18, 3), np.float32))
    tracemalloc.start()
    total, _ = add(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < total.nbytes / 10
    assert np.shares_memory(np.from_dlpack(total), total)


def test_results_are_writable_and_outlive_the_model():
    model = ingot.compile(ADD)
    first = model(A, B)[0]
    model(B, B)
    del model
    gc.collect()
    first += 1
    assert_array_equal(first, A + B + 1)


def test_inputs_and_results_have_names(add):
    for results in (add(b=B, a=A), add(A, b=B), add(B, a=A), pickle.loads(pickle.dumps(add(A, B)))):
        assert isinstance(results, ingot.Results)
        assert results.names == ("sum", "product")
        assert_array_equal(results["product"], A * B)
    assert add.inputs[0] == ingot.Port("a", np.dtype("f4"), ("arg0_0", 3))


def test_nested_arguments_fill_the_inputs_named_as_their_leaves():
    model = ingot.compile(ADD.replace('"a"', '"p.w.0"').replace('"b"', '"p.b"'))
    assert_array_equal(model({"b": B, "w": [A]})[0], A + B)
    assert_array_equal(model(p={"b": B, "w": (A,)})[0], A + B)
    with pytest.raises(ingot.Error, match=r"no input 'p\.c'"):
        model({"c": B, "w": [A]})


TYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "ui16": np.uint16,
    "i64": np.longlong,
    "ui64": np.uint64,
    "f16": np.float16,
    "f64": np.float64,
    "complex<f32>": np.complex64,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "i4": ml_dtypes.int4,
    "ui2": ml_dtypes.uint2,
}


@pytest.mark.parametrize("name", TYPES)
def test_element_types_go_in_and_out(name):
    x = np.array([0, 1, 3 if name.startswith("u") else -2]).astype(TYPES[name])
    wide = x.astype(np.complex64)
    assert_array_equal(ingot.compile(convert(name, "complex<f32>"))(x), wide, strict=True)
    back = ingot.compile(convert("complex<f32>", name))
    for y in (back(wide), np.asarray(back(back.to_device(wide)))):
        assert (y.dtype, y.tobytes()) == (x.dtype, x.tobytes())


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((A,), {}, "no value is given for the input b; 'main' takes a: float32"),
        ((A, A, A), {}, "too many inputs"),
        ((A,), {"c": A}, "there is no input 'c'"),
        ((A.astype("f8"), A), {}, r"input 0 \(a\) has the wrong element type: .* got 2x3xf64"),
        ((A, A.T), {}, r"input 1 \(b\) has the wrong shape"),
        ((A, None), {}, r"input 1 \(b\) cannot be used"),
        ((A, "text"), {}, "cannot be used"),
        ((A, [[1, 2, 3], [4]]), {}, "cannot be used"),
        ((A, A.astype("M8[s]")), {}, "cannot be used"),
    ],
)
def test_a_bad_call_is_explained_and_does_no_harm(add, args, kwargs, message):
    with pytest.raises(ingot.Error, match=message):
        add(*args, **kwargs)
    assert_array_equal(add(A, B)[0], A + B)


def test_python_numbers_must_fit_an_integer_input():
    model = ingot.compile(convert("ui8", "f32"))
    assert_array_equal(model([1, 255]), [1, 255])
    for numbers in ([256], [-1], [1.5], [float("nan")], [1 << 70], [1j]):
        with pytest.raises(ingot.Error, match="cannot be used"):
            model(numbers)
    with pytest.raises(ingot.Error, match="cannot be used"):
        ingot.compile(convert("ui64", "f32"))([-1])


def test_a_failure_inside_the_model_is_an_exception():
    model = ingot.compile(parse_onnx("g (float[3] x, int64 i) => (float y) { y = Gather(x, i) }"))
    with pytest.raises(ingot.Error, match=r"^model\.onnx: .*Gather.*out of range"):
        model(A[0], 7)
    assert model(A[0], 2) == 2


def test_a_fork_starts_with_a_copy_of_the_state():
    model = ingot.compile(COUNTER)
    model["add"](2)
    fork = model.fork()
    assert [model["add"](1), fork["add"](10), model["add"](1)] == [3, 12, 4]
    del model
    assert fork["add"](1) == 13


def test_functions_share_a_state_that_copies_do_not():
    model = ingot.compile(COUNTER)
    assert list(model) == ["add", "reset"]
    assert [model["add"](2), model["add"](3)] == [2, 5]
    assert copy.deepcopy(model)["add"](1) == 1
    assert model["reset"]() == ()
    assert model["add"](1) == 1
    with pytest.raises(ingot.Error, match="several functions"):
        model(1)
    with pytest.raises(ingot.Error, match="no function 'decode'; it has: add, reset"):
        model["decode"]


def test_submitted_calls_run_in_order():
    add = ingot.compile(COUNTER)["add"]
    futures = [add.submit(step) for step in range(50)]
    assert [future.result() for future in futures] == list(np.cumsum(range(50)))
    assert isinstance(add.submit(A).exception(), ingot.Error)

    async def wait():
        return await asyncio.wrap_future(add.submit(1))

    assert asyncio.run(wait()) == 1226


def test_python_goes_on_during_a_call():
    """The model spins until this thread writes to its input, which a held GIL would prevent."""
    model = ingot.compile("""
func.func @main(%flag: tensor<1xi32>, %limit: tensor<i64>) -> tensor<i64> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %trips = stablehlo.while(%i = %zero) : tensor<i64> cond {
    %first = stablehlo.dynamic_slice %flag, %i, sizes = [1]
      : (tensor<1xi32>, tensor<i64>) -> tensor<1xi32>
    %wide = stablehlo.convert %first : (tensor<1xi32>) -> tensor<1xi64>
    %value = stablehlo.reshape %wide : (tensor<1xi64>) -> tensor<i64>
    %end = stablehlo.multiply %value, %limit : tensor<i64>
    %go = stablehlo.compare LT, %i, %end : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i64>
    %next = stablehlo.add %i, %one : tensor<i64>
    stablehlo.return %next : tensor<i64>
  }
  return %trips : tensor<i64>
}""")
    flag, limit = np.ones(1, np.int32), np.array(10**8)
    model(flag, 1)
    threading.Timer(0.05, flag.fill, [0]).start()
    assert model(flag, limit) < limit


def test_threads_share_a_model(add):
    def work(rows):
        x = np.full((rows, 3), rows, np.float32)
        return all((add(x, x)[1] == rows * rows).all() for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 9)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_uses_and_frees_a_model():
    models = [ingot.compile(ADD, threads=3)]
    x = np.ones((1 << 18, 3), np.float32)
    models[0].submit(x, x).result()

    def child():
        assert (models[0].submit(x, x).result()[0] == 2).all()
        models.clear()
        gc.collect()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(300)
    assert process.exitcode == 0


@pytest.mark.parametrize("device", DEVICES)
def test_results_stay_on_the_device_when_an_input_is_there(device):
    model = ingot.compile(ADD, target=device)
    assert device in ingot.devices()
    total, _ = model(model.to_device(A), B)
    assert isinstance(total, ingot.DeviceTensor)
    assert (total.shape, total.dtype) == (A.shape, A.dtype)
    assert_array_equal(np.asarray(model(total, total)["sum"]), 2 * (A + B))
    assert_array_equal(np.from_dlpack(total), A + B)
    assert_array_equal(model(A, B)[0], A + B)


class Foreign:
    """Another library's tensor on the same GPU, which only speaks DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def address_in(capsule):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    return ctypes.c_void_p.from_address(pointer).value


@pytest.mark.parametrize("device", [each for each in DEVICES if each in ("cuda", "hip")])
def test_dlpack_shares_a_gpus_memory(device):
    model = ingot.compile(ADD, target=device)
    total, _ = model(model.to_device(A), B)
    assert total.__dlpack_device__() == ({"cuda": 2, "hip": 10}[device], 0)
    first, second = total.__dlpack__(stream=None), total.__dlpack__(stream=None)
    assert address_in(first) == address_in(second)
    foreign = Foreign(total)
    del total, first, second
    assert_array_equal(np.asarray(model(foreign, foreign)["sum"]), 2 * (A + B))
    with pytest.raises(ingot.Error, match=f"it is on {device}:0, and the model on cpu"):
        ingot.compile(ADD)(foreign, B)


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_model_and_its_functions_pickle(add, protocol):
    for each in (add, add["main"]):
        assert_array_equal(pickle.loads(pickle.dumps(each, protocol))(A, B)[0], A + B)


def test_save_and_load(add, tmp_path):
    path = tmp_path / "un modèle.ingot"
    add.save(path)
    loaded = ingot.load(path, device="cpu", threads=2)
    loaded.save(path)
    for model in (loaded, ingot.load(str(path)), ingot.load(bytes(add))):
        assert_array_equal(model(A, B)[0], A + B)

    path.write_bytes(bytes(add)[:200])
    for source, message in [(path, "cut short"), ("absent", "cannot open"), (b"text", "not an")]:
        with pytest.raises(ingot.Error, match=message):
            ingot.load(source)
    with pytest.raises(ingot.Error, match="cannot write 'absent/file'"):
        add.save("absent/file")
    with pytest.raises(ingot.Error, match="abacus"):
        ingot.load(bytes(add), device="abacus")


def test_parameters_are_loaded_or_compiled_in():
    from ingot.compat.iree.runtime import save_archive_file

    save_archive_file({"w": B[0]}, "w.safetensors")
    parameters = {"model": "w.safetensors"}
    apart = ingot.compile(SCALE)
    assert_array_equal(ingot.load(bytes(apart), parameters=parameters)(A[1]), A[1] * B[0])
    with pytest.raises(ingot.Error, match="needs the parameter 'w'"):
        apart(A[1])
    for weight in B:
        save_archive_file({"w": weight}, "w.safetensors")
        whole = bytes(ingot.compile(SCALE, parameters=parameters))
        assert_array_equal(ingot.load(whole)(A[1]), A[1] * weight)


NOISE = """func.func @main(%low: tensor<f32>) -> tensor<16xf32> {
  %high = stablehlo.constant dense<HIGH> : tensor<f32>
  %shape = stablehlo.constant dense<16> : tensor<1xi64>
  %0 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM
      : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<16xf32>
  return %0 : tensor<16xf32>
}"""


def test_a_seed_restarts_the_random_ops():
    model = ingot.compile(NOISE.replace("HIGH", "1.0"))

    def two_calls(seed):
        model.seed(seed)
        return [*model(0.0), *model(0.0)]

    assert two_calls(0) == two_calls(0)
    assert len({*two_calls(0), *two_calls(1), *two_calls(2**64 - 1)}) == 96
    with pytest.raises(ValueError, match="seed"):
        model.seed(-1)


def test_models_without_a_seed_are_independent():
    first, second = (ingot.compile(NOISE.replace("HIGH", high)) for high in ("1.0", "2.0"))
    assert not set(first(0.0)) & set(second(0.0) / 2)


def test_seeding_a_model_without_random_ops_is_an_error(digits):
    with pytest.raises(ingot.Error, match="no random state"):
        ingot.compile(digits).seed(1)
