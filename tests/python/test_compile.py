"""Sources, options, the cache, `verify` and the profile."""

import os
import subprocess
import sys

import ingot
import numpy as np
import onnx
import pytest
from ingot import _program
from numpy.testing import assert_array_equal
from programs import ADD, parse_onnx, times

W = np.arange(1024, dtype=np.float32)
ONES = np.ones_like(W)


@pytest.fixture
def compilations(monkeypatch):
    """One item for each time that the compiler runs."""
    calls, run = [], _program.run
    monkeypatch.setattr(_program, "run", lambda *a, **k: calls.append(a) or run(*a, **k))
    return calls


def test_every_kind_of_source(tmp_path):
    for name in ("a model é.onnx", "-m.onnx"):
        onnx.save(times(W), name)
    for source in ("a model é.onnx", tmp_path / "-m.onnx", "-m.onnx", times(W)):
        assert_array_equal(ingot.compile(source, cache=False)(ONES), W)
    assert_array_equal(ingot.compile(times(W).SerializeToString())(ONES), W)
    for text in (ADD.replace("\n", " "), "\ufeff" + ADD.replace("\n", "\r\n"), ADD.encode()):
        assert ingot.compile(text)([[1, 2, 3]], [[1, 1, 1]])[0].tolist() == [[2, 3, 4]]


def test_errors_are_those_of_the_command_line():
    onnx.save(parse_onnx("g (float x) => (float y) { y = Unheard(x) }"), "m.onnx")
    for source in ("m.onnx", "absent.onnx", "."):
        command = [_program.path(), "compile", source, "-o", "out"]
        expected = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        with pytest.raises(ingot.Error) as caught:
            ingot.compile(source)
        assert f"error: {caught.value}\n" == expected
    with pytest.raises(ingot.Error, match=r"^model\.mlir:5:"):
        ingot.compile(ADD.replace("%a, %b : tensor<?x3xf32>", "%a, %c : tensor<?x3xf32>", 1))
    with pytest.raises(TypeError, match="a dict cannot be compiled"):
        ingot.compile({})
    with pytest.raises(TypeError, match="no option 'fast'"):
        ingot.compile(ADD, fast=True)


def test_options(digits, tmp_path):
    model = ingot.compile(digits, dims={"batch": 4}, cpu="generic", dump_to=tmp_path / "stages")
    assert model.inputs[0].shape == (4, 7, 5)
    assert list((tmp_path / "stages").iterdir())


def test_a_changed_file_of_schedules_is_not_hidden_by_the_cache(digits, tmp_path):
    path = tmp_path / "schedules.json"
    path.write_text('{"schedules": {}}')
    ingot.compile(digits, schedules=path, typical={"batch": [1, 8]})
    path.write_text("something else")
    with pytest.raises(ingot.Error, match="not a file of schedules"):
        ingot.compile(digits, schedules=path, typical={"batch": [1, 8]})


def test_verify_and_profile(digits):
    x = np.ones((3, 7, 5), np.float32)
    for inputs in ((), [x], {"pixels": x}):
        assert ingot.verify(digits, inputs).startswith("PASS")
    with pytest.raises(ingot.Error, match="wrong rank"):
        ingot.verify(digits, [x[0]])
    report = ingot.compile(digits).profile(x)
    assert report["inputs"] == ["3x7x5xf32"]
    assert sum(row["share"] for row in report["profile"]) == pytest.approx(1)


def test_the_cache_is_keyed_by_content_options_and_cpu(compilations, monkeypatch):
    def count(weight=W, **options):
        compilations.clear()
        assert_array_equal(ingot.compile(times(weight), **options)(ONES), weight)
        return len(compilations)

    assert [count(), count(), count(threads=1)] == [1, 0, 0]
    assert [count(W + 1), count(cpu="generic"), count(cache=False), count()] == [1, 1, 1, 0]
    monkeypatch.setattr("ingot._cache._processor", lambda: "another")
    assert count() == 1
    monkeypatch.setattr("ingot._native.version", "99")
    assert [count(), count()] == [1, 0]
    ingot.clear_cache()
    assert count() == 1


@pytest.mark.parametrize("location", ["weights", "w" * 200])
def test_the_cache_sees_external_data_change(compilations, tmp_path, location):
    onnx.save(times(W), "m.onnx", save_as_external_data=True, location=location)
    for weight in (W, W, W + 1):
        (tmp_path / location).write_bytes(weight.tobytes())
        assert_array_equal(ingot.compile("m.onnx")(ONES), weight)
    assert len(compilations) == 2


@pytest.mark.parametrize("pattern", ["*.ingot", "*.json", "seed"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-3], lambda b: b[:-5] + bytes([b[-5] ^ 1]) + b[-4:]]
)
def test_a_damaged_entry_is_replaced(cache, compilations, pattern, damage):
    ingot.compile(times(W))
    (path,) = cache.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        assert_array_equal(ingot.compile(times(W))(ONES), W)
    assert len(compilations) == 2


def test_the_least_recently_used_go_first(cache, compilations, monkeypatch):
    monkeypatch.setenv("INGOT_CACHE_MB", "1")
    weights = [np.arange(100_000, dtype=np.float32) + i for i in range(3)]
    models = [ingot.compile(times(weights[i])) for i in (0, 1, 0, 2, 0)]
    assert len(compilations) == 3
    assert len(list(cache.glob("*.ingot"))) == 2
    assert_array_equal(ingot.load(bytes(models[1]))(np.ones(100_000, np.float32)), weights[1])


def test_it_compiles_without_a_usable_cache(cache, monkeypatch):
    cache.write_text("a file")
    with pytest.warns(UserWarning, match="cannot use its cache"):
        assert_array_equal(ingot.compile(times(W))(ONES), W)
    monkeypatch.setenv("INGOT_CACHE_MB", "lots")
    with pytest.raises(ingot.Error, match="INGOT_CACHE_MB"):
        ingot.compile(times(W))


def test_processes_share_the_cache_while_it_is_emptied():
    onnx.save(times(W), "m.onnx")
    script = """
import ingot, numpy
for step in range(6):
    assert (ingot.compile("m.onnx")(numpy.ones(1024, "f4")) == numpy.arange(1024)).all()
    step % 2 and ingot.clear_cache()
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert not [name for name in os.listdir("cache") if name.startswith(".")]
