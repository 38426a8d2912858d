"""The same programs on ONNX Runtime and on `ingot.compat.onnxruntime`."""

import subprocess
import sys

import ingot
import ingot.compat.onnxruntime
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

X = np.float32([1, 2, 3])
MODEL = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["": 21], producer_name: "me", model_version: 3, doc_string: "☃",
 metadata_props: ["key": "value"]>
sum (float[n] x, float[n] other, float[1] bias) => (float[n] y, float total)
<float[1] bias = {10}, float[1] factor = {2}> {
  scaled = Mul(x, factor)
  y = Add(scaled, bias)
  total = ReduceSum<keepdims = 0>(other)
}""").SerializeToString()
FEED = {"x": X, "other": X}


@pytest.fixture(params=[onnxruntime, ingot.compat.onnxruntime], ids=["theirs", "ours"])
def ort(request):
    return request.param


def test_a_gpu_provider_says_which_device_it_has():
    session = ingot.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
    assert session.get_provider_options()["CUDAExecutionProvider"] == {"device_id": "0"}


def test_metadata_providers_and_options(ort):
    options = ort.SessionOptions()
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("absent", 4)
    session = ort.InferenceSession(MODEL, options, [("CPUExecutionProvider", {})])
    session.set_providers(["CPUExecutionProvider"])
    about = session.get_modelmeta()
    assert (about.producer_name, about.graph_name, about.version, about.description) == (
        "me",
        "sum",
        3,
        "☃",
    )
    assert about.custom_metadata_map == {"key": "value"}
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert not session.get_session_options().enable_cpu_mem_arena
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_one_name_serves_two_sizes(ort):
    y, total = ort.InferenceSession(MODEL).run(None, {"x": X, "other": X[:2]})
    assert (y.tolist(), total) == ([12, 14, 16], 3)


def test_initializers_are_overridden(ort):
    session = ort.InferenceSession(MODEL)
    assert [(x.name, x.type, x.shape) for x in session.get_overridable_initializers()] == [
        ("bias", "tensor(float)", [1])
    ]
    assert_array_equal(session.run(["y"], FEED | {"bias": X[:1]})[0], [3, 5, 7])
    assert_array_equal(session.run(["y"], FEED)[0], [12, 14, 16])
    options, factor = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5]))
    options.add_initializer("factor", factor)
    session = ort.InferenceSession(MODEL, options)
    assert [x.name for x in session.get_inputs()] == ["x", "other"]
    assert_array_equal(session.run(["y"], FEED)[0], [15, 20, 25])


def test_bound_buffers_are_read_and_written_in_place(ort):
    session, x, room = ort.InferenceSession(MODEL), X.copy(), np.zeros(3, np.float32)
    binding, other = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_input("x", "cpu", 0, np.float32, [3], x.ctypes.data)
    binding.bind_ortvalue_input("other", other)
    binding.bind_output("total")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, [3], room.ctypes.data)
    for _ in range(2):
        x += 1
        other.update_inplace(x * 10)
        session.run_with_iobinding(binding)
        assert_array_equal(room, 2 * x + 10)
        assert binding.copy_outputs_to_cpu()[0] == 10 * x.sum()
    assert (binding.get_outputs()[1].data_ptr(), other.data_type()) == (
        room.ctypes.data,
        "tensor(float)",
    )
    assert session.run(["total"], {"x": X, "other": other})[0] == 120
    assert session.run_with_ort_values(["y"], {"x": other, "other": other})[0].shape() == [3]
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_what_would_change_results_and_cannot_be_honoured_is_refused():
    ours = ingot.compat.onnxruntime
    with pytest.raises(ingot.Error, match="set_denormal_as_zero"):
        ours.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(ingot.Error, match="optimized_model_filepath"):
        ours.InferenceSession(MODEL, ours.SessionOptions(optimized_model_filepath="other.onnx"))
    with pytest.raises(ingot.Error, match="cannot be on 'cuda'"):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda")


@pytest.mark.parametrize("hides", ["", "sys.path[:] = [p for p in sys.path if 'venv' not in p]"])
def test_one_call_redirects_the_import(digits, hides):
    program = f"""import sys, ingot.compat.onnxruntime
{hides}
ingot.compat.onnxruntime.install()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
assert isinstance(onnxruntime.InferenceSession({str(digits)!r}).model, ingot.Model)
try: onnxruntime.InferenceSession("absent.onnx")
except NoSuchFile: print("fine")"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "fine\n"
