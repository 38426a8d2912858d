"""What the package reads is never overwritten, ignored or changed on its way in."""

import json
import os
from pathlib import Path

import ingot
import ml_dtypes
import numpy as np
import onnx
import pytest
from ingot.compat.iree import compiler, runtime
from numpy.testing import assert_array_equal
from programs import ADD, SCALE, convert, times

W = np.float32([1, 2, 3])
ONES = np.ones(3, np.float32)
INDEX = {"model": "index.json"}


@pytest.fixture
def sharded():
    runtime.save_archive_file({"w": W}, "shard")
    Path("index.json").write_text(json.dumps({"weight_map": {"w": "shard"}}))


def save_with_external_data(form):
    external = {"save_as_external_data": True, "location": "données", "size_threshold": 0}
    onnx.save(times(W), "model", format=form, **external)


def assert_kept(model, *names):
    for name in names:
        before = Path(name).read_bytes()
        with pytest.raises(ingot.Error, match="would destroy"):
            model.save(name)
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize("form", ["protobuf", "textproto", "json"])
def test_external_data_is_never_stale_or_saved_over(form):
    save_with_external_data(form)
    os.symlink("model", "link")
    for weight in (W, W, -W):
        Path("données").write_bytes(weight.tobytes())
        model = ingot.compile("model")
        assert_array_equal(model(ONES), weight)
        assert_kept(model, "model", "link", "données")


def test_shards_are_never_stale_or_saved_over(sharded):
    for weight in (W, -W):
        runtime.save_archive_file({"w": weight}, "shard")
        ingot.compile(SCALE).save("module")
        loaded = ingot.load("module", parameters=INDEX)
        for model in (ingot.compile(SCALE, parameters=INDEX), loaded):
            assert_array_equal(model(ONES), weight)
            assert_kept(model, "index.json", "shard")
        loaded.save("module")


def test_an_archive_may_be_saved_from_a_mapping_of_itself():
    runtime.save_archive_file({"w": W}, "weights")
    mapped = np.memmap("weights", np.float32, "r", offset=os.path.getsize("weights") - W.nbytes)
    runtime.save_archive_file({"w": mapped}, "weights")
    assert_array_equal(ingot.compile(SCALE, parameters={"model": "weights"})(ONES), W)


def test_an_archive_records_byte_order_and_8_bit_floats():
    runtime.save_archive_file({"w": W.astype(">f4")}, "weights")
    assert_array_equal(ingot.compile(SCALE, parameters={"model": "weights"})(ONES), W)
    runtime.save_archive_file({"w": W.astype(ml_dtypes.float8_e4m3fnuz)}, "weights")
    with pytest.raises(ingot.Error, match="is 3xf8E4M3FNUZ in its file"):
        ingot.compile(SCALE.replace("f32", "f8E5M2"), parameters={"model": "weights"})


def test_parameters_that_would_have_no_effect_are_refused(sharded):
    with pytest.raises(ingot.Error, match="takes no parameters"):
        ingot.compile(times(W), parameters="shard")
    with pytest.raises(ingot.Error, match="takes no parameters"):
        ingot.load(bytes(ingot.compile(SCALE, parameters=INDEX)), parameters=INDEX)
    with pytest.raises(ingot.Error, match="holds none"):
        ingot.load(bytes(ingot.compile(SCALE)), parameters="shard")


def test_irees_modules_may_share_parameters():
    index, instance = runtime.ParameterIndex(), runtime.VmInstance()
    index.add_buffer("w", W)
    weights = runtime.create_io_parameters_module(instance, index.create_provider(scope="model"))
    plain, scale = (
        runtime.VmModule.copy_buffer(instance, compiler.compile_str(text))
        for text in (f"module @plain {{ {ADD} }}", SCALE)
    )
    assert_array_equal(runtime.load_vm_modules(weights, plain, scale)[-1].main(ONES), W)
    with pytest.raises(ingot.Error, match="takes no parameters"):
        runtime.load_vm_modules(weights, plain)


@pytest.mark.parametrize(
    ("kind", "numbers"),
    [
        ("ui64", [2**64 - 1, 1]),
        ("ui64", [np.uint64(2**63 + 1), np.int64(1)]),
        ("i64", [-(2**53) - 1, 1.0, True]),
        ("f64", [2**70, 0.5, float("inf")]),
    ],
)
def test_python_numbers_keep_every_digit(kind, numbers):
    assert ingot.compile(convert(kind, kind))(numbers).tolist() == numbers


def test_irees_device_arrays_keep_every_digit():
    numbers = [2**53 + 1, 1.0]
    assert runtime.asdevicearray(runtime.Config().device, numbers, np.int64).tolist() == numbers


@pytest.mark.parametrize(
    ("kind", "number"),
    [
        ("i64", 2.0**63),
        ("ui64", -1.0),
        ("i4", 8),
        ("i1", 2),
        ("f32", 1e39),
        ("f64", 10**400),
        ("f16", 70000),
        ("f8E4M3FN", float("inf")),
        ("f4E2M1FN", 7),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_python_number_beyond_its_type_is_refused(kind, number):
    with pytest.raises(ingot.Error, match="cannot be used"):
        ingot.compile(convert(kind, "f32"))([1, number])


def test_a_type_that_numpy_lacks_keeps_its_byte_order_and_its_name():
    big = W.astype(ml_dtypes.bfloat16).byteswap().view(np.dtype("bfloat16").newbyteorder(">"))
    assert_array_equal(ingot.compile(convert("bf16", "f32"))(big), W)
    with pytest.raises(ingot.Error, match="wrong element type"):
        ingot.verify(convert("f8E4M3FN", "f32"), [W.astype(ml_dtypes.float8_e4m3fnuz)])
