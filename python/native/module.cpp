// The extension `ingot._native`: the C API, and the hash of the compile cache. It holds nothing of
// the compiler, which is a program of its own.
#include <cstring>
#include <deque>
#include <memory>
#include <string>

#include <ingot/ingot.hpp>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <xxhash.h>

#include "python/native/arrays.h"
#include "python/native/call_watch.h"
#include "python/native/custom_ops.h"
#include "python/native/gil.h"

namespace ingot::python {
namespace {

using detail::check;
using detail::Handle;

/// Names from a model need not be valid UTF-8.
nb::str textOf(const char* text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
}

std::string pathOf(const nb::bytes& path) { return {path.c_str(), path.size()}; }

nb::list describe(std::span<const ingot_port> ports) {
  nb::list all;
  for (const ingot_port& port : ports) {
    nb::list shape;
    for (uint32_t i = 0; i < port.rank; ++i)
      port.shape[i] >= 0 ? shape.append(port.shape[i])
                         : shape.append(textOf(port.dimension_names[i]));
    all.append(nb::make_tuple(textOf(port.name), port.type, nb::tuple(shape)));
  }
  return all;
}

nb::list signaturesOf(const Module& module) {
  nb::list all;
  for (size_t i = 0; i < module.functionCount(); ++i) {
    const ingot_signature& each = module.signature(i);
    all.append(nb::make_tuple(textOf(each.name), describe({each.inputs, each.input_count}),
                              describe({each.results, each.result_count})));
  }
  return all;
}

/// Takes an array that is ready as it is. For any other, `convert(index, value)` gives a row-major
/// array and its ingot_type.
ingot_tensor borrowInput(Buffer& buffer, nb::handle value, size_t index, nb::handle convert) {
  if (buffer.borrow(value))
    if (const std::optional<ingot_type> type = buffer.type()) return buffer.tensor(*type);
  const nb::tuple arguments = nb::make_tuple(index, value);
  const nb::object converted =
      nb::steal(survivingExit([&] { return PyObject_CallObject(convert.ptr(), arguments.ptr()); }));
  if (!converted.is_valid()) throw nb::python_error();
  const auto [array, type] = nb::cast<std::pair<nb::object, ingot_type>>(converted);
  if (!buffer.borrow(array)) throw nb::type_error("the converted input is not row-major");
  return buffer.tensor(type);
}

/// An array that frees the result.
nb::object adopted(ingot_result* result) {
  const nb::capsule owner(
      result, [](void* held) noexcept { ingot_result_free(static_cast<ingot_result*>(held)); });
  return arrayOf(*ingot_result_tensor(result), owner);
}

struct DeviceTensor {
  nb::tuple layout() const {
    const ingot_tensor& tensor = *ingot_device_tensor_layout(handle.get());
    nb::list shape;
    for (const int64_t size : std::span(tensor.shape, tensor.rank)) shape.append(size);
    return nb::make_tuple(tensor.type, nb::tuple(shape));
  }

  void read(nb::handle destination) const {
    const Buffer buffer(destination, PyBUF_WRITABLE);
    const WithoutGil unlocked;
    check(ingot_device_tensor_read(handle.get(), buffer.data(), buffer.size()));
  }

  /// The consumer uses it on `stream` until it lets go.
  nb::object share(int deviceType, int deviceIndex, uintptr_t stream) {
    struct Loan {
      nb::object tensor;
      uintptr_t stream;
    };
    const nb::capsule owner(new Loan{nb::find(*this), stream}, [](void* held) noexcept {
      const std::unique_ptr<Loan> loan(static_cast<Loan*>(held));
      // A device that is lost reuses nothing.
      ingot_error_free(
          ingot_device_tensor_keep_for(nb::inst_ptr<DeviceTensor>(loan->tensor)->handle.get(),
                                       reinterpret_cast<void*>(loan->stream)));
    });
    ingot_tensor tensor = *ingot_device_tensor_layout(handle.get());
    tensor.data = ingot_device_tensor_address(handle.get());
    return capsuleOf(tensor, deviceType, deviceIndex, owner);
  }

  Handle<ingot_device_tensor, ingot_device_tensor_free> handle;
};

class LoadedModule {
 public:
  using ParameterFiles = std::vector<std::pair<std::string, nb::bytes>>;

  LoadedModule() = default;
  LoadedModule(const Module& module, const std::string& device, uint32_t threads,
               const ParameterFiles& files, bool allowUnused) {
    Parameters parameters;
    if (allowUnused) parameters.allowUnused();
    for (const auto& [scope, path] : files) parameters.addFile(pathOf(path), scope);
    for (size_t i = 0; i < module.functionCount(); ++i)
      resultCounts_.push_back(module.signature(i).result_count);
    stateCount_ = module.state().size();
    const WithoutGil unlocked;
    instance_.reset(detail::create<ingot_instance>(ingot_instance_create, module.get(),
                                                   device.c_str(), threads,
                                                   files.empty() ? nullptr : parameters.get()));
  }

  nb::list call(size_t function, const nb::tuple& values, nb::handle convert,
                const nb::tuple& scopes) {
    std::vector<Buffer> buffers(values.size());
    std::vector<ingot_tensor> inputs(values.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = borrowInput(buffers[i], values[i], i, convert);

    nb::list arrays;
    for (auto& result :
         run<ingot_result, ingot_result_free>(ingot_call_with_options, function, inputs, scopes))
      arrays.append(adopted(result.release()));
    return arrays;
  }

  nb::list readState() {
    std::vector<ingot_result*> handles(stateCount_);
    {
      const WithoutGil unlocked;
      check(ingot_instance_read_state(instance_.get(), handles.data(), handles.size()));
    }
    nb::list arrays;
    for (ingot_result* handle : handles) arrays.append(adopted(handle));
    return arrays;
  }

  void writeState(const std::vector<std::pair<nb::object, ingot_type>>& arrays) {
    std::deque<Buffer> buffers;
    std::vector<ingot_tensor> tensors;
    for (const auto& [array, type] : arrays)
      tensors.push_back(buffers.emplace_back(array).tensor(type));
    const WithoutGil unlocked;
    check(ingot_instance_write_state(instance_.get(), tensors.data(), tensors.size()));
  }

  nb::object saveState() {
    return adopted([&] {
      const WithoutGil unlocked;
      return detail::create<ingot_result>(ingot_instance_save_state, instance_.get());
    }());
  }

  void loadState(nb::handle data) {
    const Buffer file(data);
    const WithoutGil unlocked;
    check(ingot_instance_load_state(instance_.get(), file.data(), file.size()));
  }

  std::unique_ptr<LoadedModule> fork() {
    auto other = std::make_unique<LoadedModule>();
    other->resultCounts_ = resultCounts_;
    other->stateCount_ = stateCount_;
    const WithoutGil unlocked;
    other->instance_.reset(detail::create<ingot_instance>(ingot_instance_fork, instance_.get()));
    return other;
  }

  void seed(uint64_t value) {
    const WithoutGil unlocked;
    check(ingot_instance_seed(instance_.get(), value));
  }

  DeviceTensor upload(nb::handle array, ingot_type type) {
    const Buffer buffer(array);
    const ingot_tensor source = buffer.tensor(type);
    const WithoutGil unlocked;
    DeviceTensor tensor;
    tensor.handle.reset(
        detail::create<ingot_device_tensor>(ingot_device_tensor_create, instance_.get(), &source));
    return tensor;
  }

  /// The producer has made the default stream wait for it.
  DeviceTensor wrap(nb::handle capsule) {
    auto source = std::make_unique<GpuArray>(capsule);
    const ingot_tensor layout = source->tensor;
    DeviceTensor tensor;
    tensor.handle.reset(detail::create<ingot_device_tensor>(
        ingot_device_tensor_wrap, instance_.get(), &layout, nullptr,
        +[](void* held) { delete static_cast<GpuArray*>(held); }, source.release()));
    return tensor;
  }

  nb::list callOnDevice(size_t function, const nb::list& tensors, const nb::tuple& scopes) {
    std::vector<const ingot_device_tensor*> inputs;
    for (const nb::handle each : tensors)
      inputs.push_back(nb::cast<const DeviceTensor&>(each).handle.get());
    nb::list results;
    for (auto& result : run<ingot_device_tensor, ingot_device_tensor_free>(
             ingot_call_on_device_with_options, function, inputs, scopes))
      results.append(DeviceTensor{std::move(result)});
    return results;
  }

 private:
  /// Either kind of call, while other Python threads go on.
  template <typename Type, auto Free>
  std::vector<Handle<Type, Free>> run(auto call, size_t function, const auto& inputs,
                                      const nb::tuple& scopes) {
    std::vector<Type*> handles(resultCounts_.at(function));
    std::vector<Handle<Type, Free>> results(handles.size());
    CallWatch(scopes).run([&](const ingot_call_options* options) {
      return call(instance_.get(), function, inputs.data(), inputs.size(), handles.data(),
                  handles.size(), options);
    });
    for (size_t i = 0; i < handles.size(); ++i) results[i].reset(handles[i]);
    return results;
  }

  Handle<ingot_instance, ingot_instance_free> instance_;
  std::vector<size_t> resultCounts_;
  size_t stateCount_ = 0;
};

nb::bytes digest(nb::handle data, uint64_t seed) {
  const Buffer buffer(data);
  XXH128_canonical_t bytes;
  {
    const WithoutGil unlocked;
    XXH128_canonicalFromHash(&bytes, XXH3_128bits_withSeed(buffer.data(), buffer.size(), seed));
  }
  return nb::bytes(bytes.digest, sizeof(bytes.digest));
}

/// Makes a Python class for `Thrown`. Those that are defined later are tried first.
template <typename Thrown>
nb::object defineError(nb::module_& scope, const std::string& name, const char* documentation,
                       nb::handle bases) {
  const nb::object type = nb::steal(
      PyErr_NewExceptionWithDoc(("ingot." + name).c_str(), documentation, bases.ptr(), nullptr));
  scope.attr(name.c_str()) = type;
  const auto translate = [](const std::exception_ptr& thrown, void* raised) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Thrown& error) {
      PyErr_SetObject(static_cast<PyObject*>(raised), textOf(error.what()).ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
  return type;
}

void defineErrors(nb::module_& scope) {
  const nb::object error = defineError<Error>(
      scope, "Error", "A failure of the compiler or the runtime.", PyExc_RuntimeError);
  const nb::object cancelled =
      defineError<Cancelled>(scope, "Cancelled", "A call was ended early.", error);
  defineError<DeadlineExceeded>(scope, "DeadlineExceeded", "A call did not end by its deadline.",
                                nb::make_tuple(cancelled, nb::handle(PyExc_TimeoutError)));
}

/// A NumPy array over the module's own copy of its file.
nb::object bytesOf(nb::handle_t<Module> module) {
  size_t size = 0;
  const void* data = ingot_module_bytes(nb::cast<const Module&>(module).get(), &size);
  const auto length = static_cast<int64_t>(size);
  return arrayOf({INGOT_U8, 1, &length, data, size}, module);
}

nb::list namesFrom(auto nameOf) {
  nb::list names;
  for (int i = 0; nameOf(i); ++i) names.append(nameOf(i));
  return names;
}

void define(nb::module_& scope) {
  // Frameworks keep compiled functions until the process ends.
  nb::set_leak_warnings(false);
  defineErrors(scope);
  scope.attr("version") = ingot_version();
  scope.attr("type_names") = namesFrom(ingot_type_name);
  scope.attr("device_names") = namesFrom(ingot_device_name);
  scope.def("check_device", [](const std::string& name) {
    const WithoutGil unlocked;
    check(ingot_device_check(name.c_str()));
  });
  scope.def("digest", digest);
  scope.def("register_custom_op", registerPythonOp, nb::arg(), nb::arg().none());
  scope.attr("custom_op_adder") = reinterpret_cast<uintptr_t>(&ingot_register_custom_op);
  scope.def("view_of_dlpack", viewOfDlpack);

  nb::class_<Module>(scope, "Module")
      .def_static("from_file",
                  [](const nb::bytes& file) {
                    const std::string path = pathOf(file);
                    const WithoutGil unlocked;
                    return Module(path);
                  })
      .def_static("from_memory",
                  [](nb::handle data) {
                    const Buffer file(data);
                    const WithoutGil unlocked;
                    return Module({static_cast<const std::byte*>(file.data()), file.size()});
                  })
      .def("name", [](const Module& module) { return textOf(ingot_module_name(module.get())); })
      .def("description",
           [](const Module& module) { return textOf(ingot_module_description(module.get())); })
      .def("contents", bytesOf)
      .def("find_function", &Module::findFunction)
      .def("state", [](const Module& module) { return describe(module.state()); })
      .def("signatures", signaturesOf);

  nb::class_<Cancellation>(scope, "Cancellation")
      .def(nb::init<double>())
      .def("cancel", [](Cancellation& self) { self.cancelled = true; })
      .def("cancelled", [](const Cancellation& self) { return self.cancelled.load(); });

  nb::class_<DeviceTensor>(scope, "DeviceTensor")
      .def("layout", &DeviceTensor::layout)
      .def("read", &DeviceTensor::read)
      .def("share", &DeviceTensor::share);

  nb::class_<LoadedModule>(scope, "Instance")
      .def(nb::init<const Module&, const std::string&, uint32_t,
                    const LoadedModule::ParameterFiles&, bool>())
      .def("call", &LoadedModule::call)
      .def("wrap", &LoadedModule::wrap)
      .def("fork", &LoadedModule::fork)
      .def("read_state", &LoadedModule::readState)
      .def("write_state", &LoadedModule::writeState)
      .def("save_state", &LoadedModule::saveState)
      .def("load_state", &LoadedModule::loadState)
      .def("seed", &LoadedModule::seed)
      .def("upload", &LoadedModule::upload)
      .def("call_on_device", &LoadedModule::callOnDevice);
}

}  // namespace
}  // namespace ingot::python

NB_MODULE(_native, scope) { ingot::python::define(scope); }
