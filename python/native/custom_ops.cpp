#include "python/native/custom_ops.h"

#include <ingot/ingot.hpp>
#include <nanobind/stl/string.h>

#include "python/native/arrays.h"
#include "python/native/gil.h"

namespace ingot::python {
namespace {

nb::list arraysOf(std::span<const ingot_tensor> tensors) {
  nb::list all;
  for (const ingot_tensor& tensor : tensors)
    all.append(nb::make_tuple(arrayOf(tensor, nb::none()), tensor.type));
  return all;
}

const char* callPython(void* function, const ingot_custom_call* call) {
  thread_local std::string message;
  const PyGILState_STATE state = survivingExit(PyGILState_Ensure);
  try {
    const nb::tuple arguments = nb::make_tuple(nb::bytes(call->config, call->config_size),
                                               arraysOf({call->inputs, call->input_count}),
                                               arraysOf({call->results, call->result_count}));
    const nb::object failure = nb::steal(survivingExit(
        [&] { return PyObject_CallObject(static_cast<PyObject*>(function), arguments.ptr()); }));
    if (!failure.is_valid()) throw nb::python_error();
    message = failure.is_none() ? "" : nb::cast<std::string>(failure);
  } catch (const std::exception& error) {
    message = error.what();
  }
  PyGILState_Release(state);
  return message.empty() ? nullptr : message.c_str();
}

}  // namespace

void registerPythonOp(const std::string& name, nb::handle function) {
  detail::check(ingot_register_custom_op(
      name.c_str(), nullptr, function.is_none() ? nullptr : callPython, function.ptr()));
}

}  // namespace ingot::python
