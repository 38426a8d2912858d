// The public C API, on top of Module, Parameters and Instance. No exception leaves it.
#include <cmath>
#include <deque>
#include <map>
#include <optional>

#include "format/signature.h"
#include "include/ingot/ingot.h"
#include "runtime/c_functions.h"
#include "runtime/instance.h"
#include "runtime/interrupt.h"
#include "runtime/parameters/parameters.h"
#include "runtime/recycled.h"
#include "runtime/saved_state.h"
#include "runtime/system.h"

using namespace ingot;

static_assert(INGOT_U2 == static_cast<int>(ElementType::MAX));

struct ingot_error {
  std::string message;
  ingot_code code = INGOT_FAILED;
};

struct ingot_module {
  explicit ingot_module(std::shared_ptr<const runtime::Module> loaded) : module(std::move(loaded)) {
    for (const auto& each : module->metadata().signatures)
      signatures.push_back({each->name.c_str(), each->inputs.size(), describe(each->inputs),
                            declaredResults(*each), describe(each->results)});
    state = describe(module->state());
  }

  const ingot_port* describe(std::span<const std::unique_ptr<format::PortT>> all) {
    std::vector<ingot_port>& list = ports.emplace_back();
    for (const auto& port : all) {
      std::vector<int64_t>& shape = shapes.emplace_back();
      std::vector<const char*>& names = dimensionNames.emplace_back();
      for (const auto& dimension : port->shape) {
        shape.push_back(dimension->size);
        names.push_back(dimension->text.c_str());
      }
      list.push_back({port->name.c_str(), static_cast<ingot_type>(port->type),
                      static_cast<uint32_t>(shape.size()), shape.data(), names.data()});
    }
    return list.data();
  }

  std::shared_ptr<const runtime::Module> module;
  std::vector<ingot_signature> signatures;
  const ingot_port* state;
  // What the signatures point into.
  std::deque<std::vector<ingot_port>> ports;
  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<const char*>> dimensionNames;

  /// The executables that have instances, by their device and the version of their parameters.
  mutable std::map<std::pair<const runtime::Device*, uint64_t>, std::weak_ptr<runtime::Executable>>
      executables;
  mutable runtime::ForkSafeMutex executablesMutex;
};

struct ingot_parameters : runtime::Parameters {
  bool allowsUnused = false;
  /// No other list of files in the process has the same, and it is 0 for the empty list.
  uint64_t version = 0;
};

struct ingot_instance : runtime::Instance {
  using Instance::Instance;

  std::string description = device().description();
};

struct ingot_result {
  void adopt(HostTensor tensor) noexcept {
    owner = std::move(tensor);
    view = runtime::viewOf(owner);
  }

  HostTensor owner;
  ingot_tensor view;
};

struct ingot_device_tensor {
  void adopt(runtime::DeviceTensor tensor) noexcept {
    owner = std::move(tensor);
    layout = {static_cast<ingot_type>(owner.type()), static_cast<uint32_t>(owner.shape().size()),
              owner.shape().data(), nullptr, owner.byteSize()};
  }

  runtime::DeviceTensor owner;
  ingot_tensor layout = {};
};

namespace {

/// Reporting this one must not allocate.
ingot_error outOfMemory;

template <typename Work>
ingot_error* guarded(Work work) noexcept {
  try {
    try {
      work();
      return nullptr;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const runtime::Interrupted& error) {
      const bool isLate = error.cause == runtime::Interrupted::Cause::Deadline;
      return new ingot_error{error.what(), isLate ? INGOT_DEADLINE_EXCEEDED : INGOT_CANCELLED};
    } catch (const std::exception& error) {
      return new ingot_error{error.what()};
    }
  } catch (const std::bad_alloc&) {
    return &outOfMemory;
  }
}

template <typename Type>
Type* required(Type* pointer, const char* name) {
  if (!pointer) fail("the argument '{}' is NULL", name);
  return pointer;
}

template <typename Handle, typename Make>
ingot_error* create(Handle** handle, const char* name, Make make) noexcept {
  return guarded([&] {
    *required(handle, name) = nullptr;
    *handle = make().release();
  });
}

bool isKnown(ingot_type type) { return type >= 0 && type <= static_cast<int>(ElementType::MAX); }

/// `index` is that of an input of a call.
void borrow(const ingot_tensor& input, std::optional<size_t> index, HostTensor& tensor) {
  const auto name = [&] { return index ? fmt::format("input {}", *index) : "the source"; };
  if (!isKnown(input.type)) fail("{} has the unknown element type {}", name(), input.type);
  if (!input.shape && input.rank > 0) fail("{} has a rank but a NULL shape", name());
  if (!input.data && input.size > 0) fail("{} has a size but NULL data", name());
  tensor.type = static_cast<ElementType>(input.type);
  tensor.shape.assign(input.shape, input.shape + input.rank);
  tensor.bytes = {nullptr, input.data, input.size};
}

/// The first `count` tensors. Those beyond keep their storage for a later call.
std::span<HostTensor> atLeast(std::vector<HostTensor>& tensors, size_t count) {
  if (tensors.size() < count) tensors.resize(count);
  return std::span(tensors).first(count);
}

void call(runtime::Instance& instance, size_t function, std::span<const ingot_tensor> given,
          std::span<ingot_result*> handles) {
  const format::SignatureT& signature = instance.module().signature(function);
  runtime::Recycled<std::vector<HostTensor>> storage;
  const std::span<HostTensor> tensors = atLeast(*storage, given.size() + signature.results.size());
  const std::span<HostTensor> inputs = tensors.first(given.size());
  const std::span<HostTensor> results = tensors.subspan(given.size());
  for (size_t i = 0; i < given.size(); ++i) borrow(given[i], i, inputs[i]);
  instance.call(function, inputs, results);

  for (size_t i = 0; i < handles.size(); ++i) handles[i]->adopt(std::move(results[i]));
  for (HostTensor& result : results) result.bytes = {};
}

void call(runtime::Instance& instance, size_t function,
          std::span<const ingot_device_tensor* const> given,
          std::span<ingot_device_tensor*> handles) {
  std::vector<runtime::DeviceTensor> inputs;
  for (const ingot_device_tensor* input : given) {
    if (!input) fail("input {} is NULL", inputs.size());
    inputs.push_back(input->owner);
  }
  std::vector<runtime::DeviceTensor> results = instance.callOnDevice(function, inputs);
  for (size_t i = 0; i < handles.size(); ++i) handles[i]->adopt(std::move(results[i]));
}

std::shared_ptr<runtime::Executable> sharedExecutable(
    const ingot_module& module, const std::shared_ptr<runtime::Device>& device,
    const ingot_parameters* parameters) {
  const std::pair<const runtime::Device*, uint64_t> key(device.get(),
                                                        parameters ? parameters->version : 0);
  {
    const std::scoped_lock lock(module.executablesMutex);
    std::erase_if(module.executables, [](const auto& each) { return each.second.expired(); });
    if (auto known = module.executables[key].lock()) return known;
  }
  ParameterLookup lookup;
  if (parameters) lookup = std::bind_front(&runtime::Parameters::find, *parameters);
  auto executable = std::make_shared<runtime::Executable>(module.module, device, lookup);
  const std::scoped_lock lock(module.executablesMutex);
  module.executables[key] = executable;
  return executable;
}

runtime::Interrupt interruptFor(const ingot_call_options* options) {
  using Clock = runtime::Interrupt::Clock;
  // Thirty years, which the clock can still add.
  constexpr double kMaxSeconds = 1e9;
  if (!options) return runtime::Interrupt();
  if (std::isnan(options->timeout)) fail("the timeout is not a number");
  std::optional<Clock::time_point> deadline;
  if (options->timeout != 0) {
    const std::chrono::duration<double> seconds(std::clamp(options->timeout, 0.0, kMaxSeconds));
    deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(seconds);
  }
  if (!options->cancelled) return runtime::Interrupt(deadline);
  return runtime::Interrupt(deadline,
                            [options] { return options->cancelled(options->context) != 0; });
}

template <typename Input, typename Result>
ingot_error* guardedCall(ingot_instance* instance, size_t function, const Input* inputs,
                         size_t inputCount, Result** results, size_t resultCount,
                         const ingot_call_options* options) noexcept {
  const std::span<Result*> handles(results, results ? resultCount : 0);
  std::ranges::fill(handles, nullptr);
  ingot_error* error = guarded([&] {
    const runtime::Interrupt interrupt = interruptFor(options);
    if (inputCount > 0) required(inputs, "inputs");
    if (resultCount > 0) required(results, "results");
    const format::SignatureT& signature =
        required(instance, "instance")->module().signature(function);
    checkInputCount(signature, inputCount);
    if (const size_t count = declaredResults(signature); resultCount != count)
      fail("'{}' has {} result{}, not {}", signature.name, count, count == 1 ? "" : "s",
           resultCount);
    // Once the call has changed the globals, nothing may fail.
    for (Result*& handle : handles) handle = std::make_unique<Result>().release();
    call(*instance, function, std::span(inputs, inputCount), handles);
  });
  if (error)
    for (Result*& handle : handles) delete std::exchange(handle, nullptr);
  return error;
}

}  // namespace

const char* ingot_version() { return INGOT_VERSION; }

const char* ingot_error_message(const ingot_error* error) {
  if (error == &outOfMemory) return "out of memory";
  return error ? error->message.c_str() : "";
}

ingot_code ingot_error_code(const ingot_error* error) { return error ? error->code : INGOT_OK; }

void ingot_error_free(ingot_error* error) {
  if (error != &outOfMemory) delete error;
}

const char* ingot_type_name(ingot_type type) {
  // The names are literals, and so end with a null.
  return isKnown(type) ? nameOf(static_cast<ElementType>(type)).data() : nullptr;
}

size_t ingot_type_size(ingot_type type) {
  return isKnown(type) ? byteSize(static_cast<ElementType>(type)) : 0;
}

ingot_error* ingot_module_load(const char* path, ingot_module** module) {
  return create(module, "module", [&] {
    const Bytes file = runtime::readFile(required(path, "path"));
    return std::make_unique<ingot_module>(runtime::Module::load(file, path));
  });
}

ingot_error* ingot_module_load_memory(const void* data, size_t size, ingot_module** module) {
  return create(module, "module", [&] {
    const Bytes file(nullptr, size > 0 ? required(data, "data") : data, size);
    return std::make_unique<ingot_module>(
        runtime::Module::load(runtime::join({&file, 1}), "<memory>"));
  });
}

void ingot_module_free(ingot_module* module) { delete module; }

const char* ingot_module_description(const ingot_module* module) {
  return module ? module->module->metadata().description.c_str() : "";
}

const char* ingot_module_name(const ingot_module* module) {
  return module ? module->module->metadata().name.c_str() : "";
}

const void* ingot_module_bytes(const ingot_module* module, size_t* size) {
  const Bytes file = module ? module->module->file() : Bytes();
  if (size) *size = file.size();
  return file.data();
}

size_t ingot_module_function_count(const ingot_module* module) {
  return module ? module->signatures.size() : 0;
}

ingot_error* ingot_module_find_function(const ingot_module* module, const char* name,
                                        size_t* function) {
  return guarded([&] {
    std::vector<std::string_view> names;
    for (const ingot_signature& each : required(module, "module")->signatures)
      names.emplace_back(each.name);
    *required(function, "function") = findFunction(names, name ? name : "");
  });
}

const ingot_signature* ingot_module_signature(const ingot_module* module, size_t function) {
  return function < ingot_module_function_count(module) ? &module->signatures[function] : nullptr;
}

ingot_error* ingot_parameters_create(ingot_parameters** parameters) {
  return create(parameters, "parameters", std::make_unique<ingot_parameters>);
}

ingot_error* ingot_parameters_add_file(ingot_parameters* parameters, const char* scope,
                                       const char* path) {
  return guarded([&] {
    required(parameters, "parameters")->addFile(scope ? scope : "", required(path, "path"));
    static std::atomic<uint64_t> lastVersion = 0;
    parameters->version = ++lastVersion;
  });
}

void ingot_parameters_allow_unused(ingot_parameters* parameters) {
  if (parameters) parameters->allowsUnused = true;
}

void ingot_parameters_free(ingot_parameters* parameters) { delete parameters; }

const char* ingot_device_name(size_t index) {
  // The names are literals, and so end with a null.
  return index < runtime::drivers().size() ? runtime::drivers()[index].name.data() : nullptr;
}

ingot_error* ingot_device_check(const char* device) {
  return guarded([&] { runtime::openDevice(device ? device : "cpu", 0); });
}

ingot_error* ingot_instance_create(const ingot_module* module, const char* device, uint32_t threads,
                                   const ingot_parameters* parameters, ingot_instance** instance) {
  return create(instance, "instance", [&] {
    const runtime::Interrupt none;
    required(module, "module");
    if (parameters && !parameters->allowsUnused)
      parameters->refuseUnusedFiles(module->module->metadata());
    return std::make_unique<ingot_instance>(sharedExecutable(
        *module, runtime::openDevice(device ? device : "cpu", threads), parameters));
  });
}

ingot_error* ingot_instance_fork(ingot_instance* instance, ingot_instance** fork) {
  return create(fork, "fork", [&] {
    const runtime::Interrupt none;
    return std::make_unique<ingot_instance>(
        runtime::Instance::ForkOf{*required(instance, "instance")});
  });
}

void ingot_instance_free(ingot_instance* instance) { delete instance; }

const char* ingot_instance_device(const ingot_instance* instance) {
  return instance ? instance->description.c_str() : "";
}

ingot_error* ingot_instance_seed(ingot_instance* instance, uint64_t seed) {
  const runtime::Interrupt none;
  return guarded([&] { required(instance, "instance")->seed(seed); });
}

ingot_error* ingot_call(ingot_instance* instance, size_t function, const ingot_tensor* inputs,
                        size_t inputCount, ingot_result** results, size_t resultCount) {
  return guardedCall(instance, function, inputs, inputCount, results, resultCount, nullptr);
}

ingot_error* ingot_call_with_options(ingot_instance* instance, size_t function,
                                     const ingot_tensor* inputs, size_t inputCount,
                                     ingot_result** results, size_t resultCount,
                                     const ingot_call_options* options) {
  return guardedCall(instance, function, inputs, inputCount, results, resultCount, options);
}

const ingot_port* ingot_module_state(const ingot_module* module, size_t* count) {
  if (count) *count = module ? module->module->state().size() : 0;
  return module ? module->state : nullptr;
}

ingot_error* ingot_instance_read_state(ingot_instance* instance, ingot_result** tensors,
                                       size_t count) {
  const runtime::Interrupt none;
  std::fill_n(tensors, tensors ? count : 0, nullptr);
  return guarded([&] {
    if (count > 0) required(tensors, "tensors");
    std::vector<HostTensor> state = required(instance, "instance")->readState();
    if (count != state.size()) fail("the state has {} tensors, not {}", state.size(), count);
    std::vector<std::unique_ptr<ingot_result>> handles(count);
    for (auto& handle : handles) handle = std::make_unique<ingot_result>();
    for (size_t i = 0; i < count; ++i)
      (tensors[i] = handles[i].release())->adopt(std::move(state[i]));
  });
}

ingot_error* ingot_instance_write_state(ingot_instance* instance, const ingot_tensor* tensors,
                                        size_t count) {
  const runtime::Interrupt none;
  return guarded([&] {
    std::vector<HostTensor> state(count);
    for (size_t i = 0; i < count; ++i) borrow(required(tensors, "tensors")[i], i, state[i]);
    required(instance, "instance")->writeState(state);
  });
}

ingot_error* ingot_instance_save_state(ingot_instance* instance, ingot_result** file) {
  const runtime::Interrupt none;
  return create(file, "file", [&] {
    const Bytes bytes = runtime::join(runtime::saveState(*required(instance, "instance")));
    auto handle = std::make_unique<ingot_result>();
    handle->adopt({ElementType::U8, {static_cast<int64_t>(bytes.size())}, bytes});
    return handle;
  });
}

ingot_error* ingot_instance_load_state(ingot_instance* instance, const void* data, size_t size) {
  const runtime::Interrupt none;
  return guarded([&] {
    const Bytes file(nullptr, size > 0 ? required(data, "data") : data, size);
    runtime::loadState(*required(instance, "instance"), file);
  });
}

ingot_error* ingot_register_custom_op(const char* name, const char* device,
                                      ingot_custom_function function, void* context) {
  return guarded([&] {
    runtime::registerCFunction(required(name, "name"), device ? device : "", function, context);
  });
}

const ingot_tensor* ingot_result_tensor(const ingot_result* result) {
  return result ? &result->view : nullptr;
}

void ingot_result_free(ingot_result* result) { delete result; }

ingot_error* ingot_device_tensor_create(ingot_instance* instance, const ingot_tensor* source,
                                        ingot_device_tensor** tensor) {
  return create(tensor, "tensor", [&] {
    HostTensor borrowed;
    borrow(*required(source, "source"), {}, borrowed);
    auto handle = std::make_unique<ingot_device_tensor>();
    handle->adopt(required(instance, "instance")->upload(borrowed));
    return handle;
  });
}

ingot_error* ingot_device_tensor_wrap(ingot_instance* instance, const ingot_tensor* source,
                                      void* stream, void (*release)(void*), void* owner,
                                      ingot_device_tensor** tensor) {
  const auto letGo = [release](void* held) {
    if (release) release(held);
  };
  bool isHeld = false;
  ingot_error* error = create(tensor, "tensor", [&] {
    isHeld = true;
    const std::shared_ptr<void> held(owner, letGo);
    HostTensor borrowed;
    borrow(*required(source, "source"), {}, borrowed);
    borrowed.bytes = {held, borrowed.bytes.data(), borrowed.bytes.size()};
    auto handle = std::make_unique<ingot_device_tensor>();
    handle->adopt(required(instance, "instance")->wrap(std::move(borrowed), stream));
    return handle;
  });
  if (!isHeld) letGo(owner);
  return error;
}

const void* ingot_device_tensor_address(const ingot_device_tensor* tensor) {
  return tensor ? tensor->owner.address() : nullptr;
}

ingot_error* ingot_device_tensor_keep_for(const ingot_device_tensor* tensor, void* stream) {
  return guarded([&] { required(tensor, "tensor")->owner.keepFor(stream); });
}

ingot_error* ingot_call_on_device(ingot_instance* instance, size_t function,
                                  const ingot_device_tensor* const* inputs, size_t inputCount,
                                  ingot_device_tensor** results, size_t resultCount) {
  return guardedCall(instance, function, inputs, inputCount, results, resultCount, nullptr);
}

ingot_error* ingot_call_on_device_with_options(ingot_instance* instance, size_t function,
                                               const ingot_device_tensor* const* inputs,
                                               size_t inputCount, ingot_device_tensor** results,
                                               size_t resultCount,
                                               const ingot_call_options* options) {
  return guardedCall(instance, function, inputs, inputCount, results, resultCount, options);
}

const ingot_tensor* ingot_device_tensor_layout(const ingot_device_tensor* tensor) {
  return tensor ? &tensor->layout : nullptr;
}

ingot_error* ingot_device_tensor_read(const ingot_device_tensor* tensor, void* destination,
                                      size_t size) {
  return guarded([&] {
    if (size > 0) required(destination, "destination");
    required(tensor, "tensor")->owner.read({static_cast<std::byte*>(destination), size});
  });
}

void ingot_device_tensor_free(ingot_device_tensor* tensor) { delete tensor; }
