"""Reading, writing, saving and forking a model's state."""

import copy
from pathlib import Path

import ingot
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from programs import ADD, COUNTER, parse_onnx

DATA = Path(__file__).parents[1] / "runtime/data"


def decoder(scale=1, device="cpu"):
    """Its result is the sum of all that it has been given, times `scale`."""
    model = parse_onnx("""
    g (float[batch, length, 64] x, float[batch, past, 64] cache) => (float[] y, float[] next)
    <int64[1] one = {1}> {
      scaled = Mul(x, w)
      next = Concat<axis = 1>(cache, scaled)
      y = ReduceSum<keepdims = 0>(next, one)
    }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(64, scale, "f"), "w"))
    return ingot.compile(model, state={"cache": "next"}, device=device)


def tokens(*rows):
    return np.repeat(np.array(rows, np.float32)[..., None], 64, -1)


@pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda"])
def test_a_cache_is_read_shortened_and_reordered_in_the_models_own_shape(device):
    model = decoder(device=device)
    fresh = model.state()
    assert fresh["cache"].shape == (0, 0, 64)
    model(tokens([1, 2], [10, 20]))
    model(tokens([3], [30]))
    state = model.state()
    assert_array_equal(state["cache"], tokens([1, 2, 3], [10, 20, 30]))
    model(tokens([4], [40]))
    model.restore({"cache": state["cache"][[1, 0, 1], :2]})
    assert_array_equal(model(tokens([5], [6], [7]))[:, 0], [35, 9, 37])
    assert_array_equal(state["cache"], tokens([1, 2, 3], [10, 20, 30]))
    model.restore(fresh)
    assert_array_equal(model(tokens([8]))[:, 0], [8])


def test_a_state_that_does_not_fit_changes_nothing():
    model = decoder()
    model(tokens([1]))
    for state, message in [
        ({}, "this state has no tensor 'cache'"),
        (model.state() | {"other": 1}, "the model's state has no tensor 'other'"),
        ({"cache": np.zeros((1, 1, 63), "f")}, "cache"),
        ({"cache": np.zeros((1, 1, 64))}, "f64"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            model.restore(state)
    assert model(tokens([2]))[0, 0] == 3


def test_a_saved_state_moves_between_devices_but_not_between_models(tmp_path):
    model = decoder()
    model(tokens([1, 2]))
    model.save_state(tmp_path / "state")
    other = decoder(device="vulkan")
    other.load_state(tmp_path / "state")
    assert other(tokens([4]))[0, 0] == 7
    with pytest.raises(ingot.Error, match="other weights"):
        decoder(scale=2).load_state(tmp_path / "state")
    with pytest.raises(ingot.Error, match="of another model: it has `cache` as 1x2x64xf32"):
        ingot.compile(COUNTER).load_state(tmp_path / "state")

    whole = (tmp_path / "state").read_bytes()
    for contents, message in [
        (b"", "not a state"),
        (bytes(model), "not a state"),
        (whole[:-1], "cut short"),
        (whole[:-1] + b"\1", "`cache` does not match its checksum"),
        (whole[:80] + bytes([whole[80] ^ 1]) + whole[81:], "metadata does not match"),
        (whole[:8] + b"\2" + whole[9:], "format version 2"),
    ]:
        (tmp_path / "state").write_bytes(contents)
        with pytest.raises(ingot.Error, match=message):
            model.load_state(tmp_path / "state")
    assert model(tokens([4]))[0, 0] == 7


def test_a_state_of_format_1_loads():
    model = decoder()
    model.load_state(DATA / "version1.state")
    assert_array_equal(model.state()["cache"], tokens([1, 2], [10, 20]))


def test_globals_are_state_too_and_a_copy_starts_anew():
    counter = ingot.compile(COUNTER)
    counter["add"](5)
    assert counter.state() == {"total": 5} == counter.fork().state()
    assert copy.copy(counter).state() == {"total": 0} and list(counter) == ["add", "reset"]
    counter.restore({"total": 40})
    assert counter["add"](2) == 42
    assert ingot.compile(ADD).state() == {}
    with pytest.raises(ingot.Error, match="compile it again"):
        ingot.load(DATA / "version1.ingot").state()
