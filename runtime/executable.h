// A module made ready on one device: its code, its constants and its prepared weights. Calls do not
// change it, so any number of instances and threads share one.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "format/parameter_lookup.h"
#include "runtime/frame.h"
#include "runtime/module.h"

namespace ingot::runtime {

class Executable {
 public:
  /// Loads the first variant that fits the device and passes its self-check, and runs its
  /// initializer. `parameters` is asked now and, where that fails, again by each call that needs
  /// the parameter.
  Executable(std::shared_ptr<const Module> module, std::shared_ptr<Device> device,
             ParameterLookup parameters = {});

  const Module& module() const { return *module_; }
  const format::VariantT& variant() const { return *variant_; }
  const std::shared_ptr<Device>& device() const { return device_; }

  /// Those that read and write the state are numbered after the model's own.
  const format::FunctionT& function(size_t index) const;
  /// Whether any call changes a global.
  bool hasState() const;

  /// What is worked out for a function before its first call.
  struct Preparation {
    std::atomic<bool> done = false;
    bool readsGlobals = false;
    bool writesGlobals = false;
    std::vector<Fit> fits;
  };
  /// Also brings the constants that the function uses to the device.
  const Preparation& prepare(size_t function);

  /// For an instance of its own, in which no global has a value yet.
  Environment newEnvironment();
  /// Gives the globals the values that the initializer left.
  void setInitialState(Environment& environment) const;

 private:
  /// A value that calls may overwrite is kept on the host, and any other stays on the device.
  struct InitialValue {
    std::vector<int64_t> shape;
    Block* shared = nullptr;
    /// The length of a value that is not shared, and its bytes unless they are all zero.
    std::optional<size_t> size;
    Bytes bytes;
  };

  void loadVariant();
  void refuseMissingCustomOps() const;
  void runOnce(const format::FunctionT& function, Environment& environment);
  void initialize();
  void keepInitialValues(Environment& initialized);
  void prepare(const format::FunctionT& function, Preparation& preparation);
  void prepareConstant(size_t index);
  Bytes parameterBytes(const format::ConstantT& parameter) const;

  std::shared_ptr<const Module> module_;
  std::shared_ptr<Device> device_;
  ParameterLookup parameters_;
  const format::VariantT* variant_ = nullptr;
  std::unique_ptr<Code> code_;

  std::mutex preparationMutex_;
  std::vector<Preparation> preparations_;
  std::vector<Block> constants_;
  /// Keeps each prepared constant's buffer alive.
  std::vector<std::shared_ptr<void>> constantOwners_;

  std::vector<InitialValue> initialValues_;
  /// What the initializer computed and no function changes, such as packed weights.
  std::deque<Block> weights_;
  std::vector<Bytes> weightOwners_;

  ForkHandler onFork_{[this] { std::construct_at(&preparationMutex_); }};
};

}  // namespace ingot::runtime
