// A module made ready on a device, with its own globals. Any number of threads may call it at
// once; calls that change globals take turns.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "format/host_tensor.h"
#include "runtime/device_tensor.h"
#include "runtime/frame.h"
#include "runtime/module.h"

namespace ingot::runtime {

struct InstanceOptions {
  std::string device = "cpu";
  /// Zero for every usable core.
  unsigned threads = 0;
  /// Supplies the bytes of a named parameter, or throws. Asked when the instance is made and, if
  /// that failed, again by each call that needs it.
  std::function<Bytes(const format::ConstantT& parameter)> parameters;
};

class Instance {
 public:
  /// Loads the first variant that fits the device, and runs its initializer.
  explicit Instance(std::shared_ptr<const Module> module, const InstanceOptions& options = {});
  /// The same on a device that is already open.
  Instance(std::shared_ptr<const Module> module, std::shared_ptr<Device> device,
           decltype(InstanceOptions::parameters) parameters);
  ~Instance();

  const Module& module() const { return *module_; }
  const format::VariantT& variant() const { return *environment_.variant; }
  const Device& device() const { return *environment_.device; }

  /// Inputs are read in place where the device allows. Results own their memory, and may outlive
  /// the instance. A call that fails changes nothing. This thread's Interrupt may end it.
  std::vector<HostTensor> call(size_t function, std::span<const HostTensor> inputs);

  /// The same, into one tensor for each result. With a profile, each dispatch runs by itself and
  /// is added to it.
  void call(size_t function, std::span<const HostTensor> inputs, std::span<HostTensor> results,
            Profile* profile = nullptr);

  /// Restarts the random ops from `seed`. Fails if there are none.
  void seed(uint64_t seed);

  DeviceTensor upload(const HostTensor& tensor);
  /// As `call`, but no element passes through the host.
  std::vector<DeviceTensor> callOnDevice(size_t function, std::span<const DeviceTensor> inputs);

 private:
  /// What is worked out for a function before its first call.
  struct Preparation {
    std::atomic<bool> done = false;
    bool readsGlobals = false;
    bool writesGlobals = false;
    std::vector<Fit> fits;
  };

  void loadVariant(Device& device);
  void initialize();
  void recoverFromFork();
  std::unique_ptr<Frame> takeFrame();
  void returnFrame(std::unique_ptr<Frame> frame) noexcept;
  void run(const format::FunctionT& function, Preparation& preparation,
           const format::SignatureT& signature, std::span<const HostTensor> inputs,
           std::span<HostTensor> results, Residence residence, Profile* profile);
  void prepare(const format::FunctionT& function, Preparation& preparation);
  void prepareConstant(size_t index);
  Bytes parameterBytes(const format::ConstantT& parameter) const;

  std::shared_ptr<const Module> module_;
  decltype(InstanceOptions::parameters) parameters_;
  Environment environment_;
  std::shared_timed_mutex globalsMutex_;
  /// This process was forked while a call was writing into a global's own buffer.
  bool areGlobalsTorn_ = false;

  std::mutex preparationMutex_;
  std::vector<Preparation> preparations_;
  /// Keeps each prepared constant's buffer alive.
  std::vector<std::shared_ptr<void>> constantOwners_;

  /// Has room for every frame, so that returning one does not allocate.
  std::vector<std::unique_ptr<Frame>> idleFrames_;
  size_t runningCalls_ = 0;
  ForkSafeMutex framesMutex_;

  ForkHandler onFork_{[this] { recoverFromFork(); }};
};

}  // namespace ingot::runtime
