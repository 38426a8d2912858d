// The C API of ingot.h for C++20: handles free themselves, and failures throw ingot::Error.
#pragma once

#include <chrono>
#include <complex>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <ingot/ingot.h>

// The inline namespace keeps these names apart from those inside the static library.
namespace ingot::inline v1 {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call was ended by its CallOptions.
class Cancelled : public Error {
 public:
  using Error::Error;
};

class DeadlineExceeded : public Cancelled {
 public:
  using Cancelled::Cancelled;
};

namespace detail {

template <auto Free>
struct Deleter {
  void operator()(auto* handle) const { Free(handle); }
};

template <typename Type, auto Free>
using Handle = std::unique_ptr<Type, Deleter<Free>>;

inline void check(ingot_error* error) {
  if (!error) return;
  const Handle<ingot_error, ingot_error_free> owned(error);
  const char* message = ingot_error_message(error);
  if (ingot_error_code(error) == INGOT_DEADLINE_EXCEEDED) throw DeadlineExceeded(message);
  if (ingot_error_code(error) == INGOT_CANCELLED) throw Cancelled(message);
  throw Error(message);
}

/// For ingot_call_options, where 0 would mean no deadline.
inline double secondsUntil(std::chrono::steady_clock::time_point deadline) {
  const auto now = std::chrono::steady_clock::now();
  return deadline > now ? std::chrono::duration<double>(deadline - now).count() : -1;
}

/// Calls a function of the C API whose last argument receives a handle.
template <typename Type>
Type* create(auto function, auto... arguments) {
  Type* handle = nullptr;
  check(function(arguments..., &handle));
  return handle;
}

}  // namespace detail

template <typename Element>
constexpr ingot_type typeOf() = delete;
// clang-format off
template <> constexpr ingot_type typeOf<bool>() { return INGOT_BOOL; }
template <> constexpr ingot_type typeOf<int8_t>() { return INGOT_I8; }
template <> constexpr ingot_type typeOf<int16_t>() { return INGOT_I16; }
template <> constexpr ingot_type typeOf<int32_t>() { return INGOT_I32; }
template <> constexpr ingot_type typeOf<int64_t>() { return INGOT_I64; }
template <> constexpr ingot_type typeOf<uint8_t>() { return INGOT_U8; }
template <> constexpr ingot_type typeOf<uint16_t>() { return INGOT_U16; }
template <> constexpr ingot_type typeOf<uint32_t>() { return INGOT_U32; }
template <> constexpr ingot_type typeOf<uint64_t>() { return INGOT_U64; }
template <> constexpr ingot_type typeOf<float>() { return INGOT_F32; }
template <> constexpr ingot_type typeOf<double>() { return INGOT_F64; }
template <> constexpr ingot_type typeOf<std::complex<float>>() { return INGOT_C64; }
template <> constexpr ingot_type typeOf<std::complex<double>>() { return INGOT_C128; }
// clang-format on

/// Both the elements and the shape must outlive the view.
template <std::ranges::contiguous_range Elements>
ingot_tensor view(const Elements& elements, std::span<const int64_t> shape) {
  return {typeOf<std::ranges::range_value_t<Elements>>(), static_cast<uint32_t>(shape.size()),
          shape.data(), std::ranges::data(elements), std::span(elements).size_bytes()};
}

namespace detail {

inline void checkType(const ingot_tensor& tensor, ingot_type type) {
  if (tensor.type != type)
    throw Error(std::string("the result's elements are ") + ingot_type_name(tensor.type) +
                ", not " + ingot_type_name(type));
}

}  // namespace detail

class Result {
 public:
  explicit Result(ingot_result* handle) : handle_(handle) {}

  const ingot_tensor& tensor() const { return *ingot_result_tensor(handle_.get()); }
  std::span<const int64_t> shape() const { return {tensor().shape, tensor().rank}; }

  template <typename Element>
  std::span<const Element> elements() const {
    detail::checkType(tensor(), typeOf<Element>());
    return {static_cast<const Element*>(tensor().data), tensor().size / sizeof(Element)};
  }

 private:
  detail::Handle<ingot_result, ingot_result_free> handle_;
};

/// Stays on its device from one call to the next.
class DeviceTensor {
 public:
  explicit DeviceTensor(ingot_device_tensor* handle) : handle_(handle) {}

  const ingot_tensor& layout() const { return *ingot_device_tensor_layout(get()); }
  std::span<const int64_t> shape() const { return {layout().shape, layout().rank}; }

  /// Copies the elements to the host. The destination must have their type and their number.
  template <std::ranges::contiguous_range Elements>
  void read(Elements& destination) const {
    detail::checkType(layout(), typeOf<std::ranges::range_value_t<Elements>>());
    detail::check(ingot_device_tensor_read(get(), std::ranges::data(destination),
                                           std::span(destination).size_bytes()));
  }

  const ingot_device_tensor* get() const { return handle_.get(); }

 private:
  detail::Handle<ingot_device_tensor, ingot_device_tensor_free> handle_;
};

class Module {
 public:
  explicit Module(const std::string& path)
      : handle_(detail::create<ingot_module>(ingot_module_load, path.c_str())) {}
  explicit Module(std::span<const std::byte> file)
      : handle_(detail::create<ingot_module>(ingot_module_load_memory, file.data(), file.size())) {}

  std::string name() const { return ingot_module_name(get()); }
  size_t functionCount() const { return ingot_module_function_count(get()); }

  /// With no name, the only function, or else `main`.
  size_t findFunction(const std::string& name = "") const {
    size_t function = 0;
    detail::check(ingot_module_find_function(get(), name.c_str(), &function));
    return function;
  }

  const ingot_signature& signature(size_t function) const {
    if (function >= functionCount()) throw Error("the module has no such function");
    return *ingot_module_signature(get(), function);
  }

  /// The tensors that its instances keep from call to call.
  std::span<const ingot_port> state() const {
    size_t count = 0;
    const ingot_port* ports = ingot_module_state(get(), &count);
    return {ports, count};
  }

  const ingot_module* get() const { return handle_.get(); }

 private:
  detail::Handle<ingot_module, ingot_module_free> handle_;
};

class Parameters {
 public:
  void addFile(const std::string& path, const std::string& scope = "") {
    detail::check(ingot_parameters_add_file(handle_.get(), scope.c_str(), path.c_str()));
  }
  void allowUnused() { ingot_parameters_allow_unused(handle_.get()); }

  const ingot_parameters* get() const { return handle_.get(); }

 private:
  detail::Handle<ingot_parameters, ingot_parameters_free> handle_{
      detail::create<ingot_parameters>(ingot_parameters_create)};
};

struct InstanceOptions {
  std::string device = "cpu";
  /// Zero for one on each usable core.
  uint32_t threads = 0;
  const Parameters* parameters = nullptr;
};

/// What may end a call early.
struct CallOptions {
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// Asked on the calling thread, at most once in a millisecond. It must not throw.
  std::function<bool()> cancelled = {};
};

class Instance {
 public:
  explicit Instance(const Module& module, const InstanceOptions& options = {})
      : handle_(detail::create<ingot_instance>(
            ingot_instance_create, module.get(), options.device.c_str(), options.threads,
            options.parameters ? options.parameters->get() : nullptr)) {
    for (size_t i = 0; i < module.functionCount(); ++i)
      resultCounts_.push_back(module.signature(i).result_count);
    stateCount_ = module.state().size();
  }

  /// Shares the code and the weights, and starts with a copy of the state.
  Instance fork() {
    return {detail::create<ingot_instance>(ingot_instance_fork, handle_.get()), *this};
  }

  std::string device() const { return ingot_instance_device(handle_.get()); }
  void seed(uint64_t value) { detail::check(ingot_instance_seed(handle_.get(), value)); }

  std::vector<Result> readState() {
    std::vector<ingot_result*> handles(stateCount_);
    std::vector<Result> state;
    state.reserve(stateCount_);
    detail::check(ingot_instance_read_state(handle_.get(), handles.data(), stateCount_));
    for (ingot_result* handle : handles) state.emplace_back(handle);
    return state;
  }
  void writeState(std::span<const ingot_tensor> state) {
    detail::check(ingot_instance_write_state(handle_.get(), state.data(), state.size()));
  }
  /// Its elements are the bytes of a file.
  Result saveState() {
    return Result(detail::create<ingot_result>(ingot_instance_save_state, handle_.get()));
  }
  void loadState(std::span<const uint8_t> file) {
    detail::check(ingot_instance_load_state(handle_.get(), file.data(), file.size()));
  }

  std::vector<Result> call(size_t function, std::span<const ingot_tensor> inputs,
                           const CallOptions& options = {}) {
    return callThrough<Result, ingot_result>(ingot_call_with_options, function, inputs, options);
  }
  std::vector<Result> call(size_t function, std::initializer_list<ingot_tensor> inputs,
                           const CallOptions& options = {}) {
    return call(function, std::span(inputs), options);
  }

  DeviceTensor upload(const ingot_tensor& source) {
    return DeviceTensor(
        detail::create<ingot_device_tensor>(ingot_device_tensor_create, handle_.get(), &source));
  }
  std::vector<DeviceTensor> callOnDevice(
      size_t function, const std::vector<std::reference_wrapper<const DeviceTensor>>& inputs,
      const CallOptions& options = {}) {
    std::vector<const ingot_device_tensor*> handles;
    for (const DeviceTensor& input : inputs) handles.push_back(input.get());
    return callThrough<DeviceTensor, ingot_device_tensor>(ingot_call_on_device_with_options,
                                                          function, handles, options);
  }

 private:
  Instance(ingot_instance* handle, const Instance& like)
      : handle_(handle), resultCounts_(like.resultCounts_), stateCount_(like.stateCount_) {}

  template <typename Owner, typename Type>
  std::vector<Owner> callThrough(auto entry, size_t function, const auto& inputs,
                                 const CallOptions& options) {
    ingot_call_options limits = {0, nullptr, const_cast<CallOptions*>(&options)};
    if (options.deadline) limits.timeout = detail::secondsUntil(*options.deadline);
    if (options.cancelled)
      limits.cancelled = [](void* context) noexcept {
        return static_cast<const CallOptions*>(context)->cancelled() ? 1 : 0;
      };
    std::vector<Type*> handles(function < resultCounts_.size() ? resultCounts_[function] : 0);
    // Nothing may throw between the call and the adoption of its handles.
    std::vector<Owner> results;
    results.reserve(handles.size());
    detail::check(entry(handle_.get(), function, inputs.data(), inputs.size(), handles.data(),
                        handles.size(), &limits));
    for (Type* handle : handles) results.emplace_back(handle);
    return results;
  }

  detail::Handle<ingot_instance, ingot_instance_free> handle_;
  std::vector<size_t> resultCounts_;
  size_t stateCount_ = 0;
};

}  // namespace ingot::inline v1
