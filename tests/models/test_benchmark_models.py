"""The benchmark models match ONNX Runtime, and compile in bounded memory.

`make bench-models` makes the files. Run with `-s` to see what each compilation cost.
"""

import functools

import catalog
import engines
import ingot_library
import pytest

NAMES = [
    name
    for name, m in catalog.MODELS.items()
    if m.file == name and not m.original and name not in catalog.WIDE
]

MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Gives a model's module and the cost of making it. Each is compiled once."""
    folder = tmp_path_factory.mktemp("modules")

    @functools.cache
    def compile_once(name):
        module = folder / f"{name}.ingot"
        return module, ingot_library.compile_model(catalog.FOLDER / f"{name}.onnx", module)

    yield compile_once
    for module in folder.iterdir():
        module.unlink()


def assert_matches(name, instance, inputs, scratch):
    entry = engines.Entry(catalog.FOLDER / f"{name}.onnx", inputs, scratch)
    expected = engines.onnx_runtime(entry, 1)()
    assert catalog.relative_error(instance(inputs)[0], expected) <= catalog.TOLERANCE


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_matches_onnx_runtime(compiled, name, threads, tmp_path):
    instance = ingot_library.Instance(compiled(name)[0], threads)
    assert_matches(name, instance, catalog.MODELS[name].inputs(), tmp_path)


@pytest.mark.parametrize("name", ["minilm", "distilgpt2"])
def test_one_module_serves_every_batch_size_and_length(compiled, name, tmp_path):
    instance = ingot_library.Instance(compiled(name)[0], threads=2)
    for batch in (1, 3):
        for length in (1, 7, 128, 257):
            assert_matches(name, instance, catalog.MODELS[name].inputs(batch, length), tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_compiling_needs_under_three_times_the_weights_and_500_mb(compiled, name):
    cost = compiled(name)[1]
    weights = (catalog.FOLDER / f"{name}.onnx").stat().st_size
    print(f"\n{name}: compiled in {cost.seconds:.1f} s, with {cost.peak_bytes // MEGABYTE} MB")
    assert 0 < cost.peak_bytes < 3 * weights + 500 * MEGABYTE
