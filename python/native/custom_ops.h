// Custom ops that are Python functions.
#pragma once

#include <string>

#include <nanobind/nanobind.h>

namespace ingot::python {

/// `function` takes the configuration as bytes, then a list of inputs and one of results, each a
/// pair of an array and its ingot_type. The arrays are only valid until it returns. It gives None,
/// or the message of its failure. It must live as long as the process. None removes the op.
void registerPythonOp(const std::string& name, nanobind::handle function);

}  // namespace ingot::python
