// The state of one user of an executable: its globals, and the buffers that its calls reuse. Any
// number of threads may call it at once; calls that change globals take turns.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "format/host_tensor.h"
#include "runtime/device_tensor.h"
#include "runtime/executable.h"

namespace ingot::runtime {

struct InstanceOptions {
  std::string device = "cpu";
  /// Zero for every usable core.
  unsigned threads = 0;
  ParameterLookup parameters;
};

class Instance {
 public:
  /// With an executable of its own.
  explicit Instance(std::shared_ptr<const Module> module, const InstanceOptions& options = {});
  /// Starts in the state that the module's initializer left.
  explicit Instance(std::shared_ptr<Executable> executable);
  /// Shares another instance's executable, and starts with a copy of its state.
  struct ForkOf {
    Instance& instance;
  };
  explicit Instance(ForkOf source);

  const Module& module() const { return executable_->module(); }
  const format::VariantT& variant() const { return environment_.variant; }
  const Device& device() const { return environment_.device; }

  /// Inputs are read in place where the device allows. Results own their memory, and may outlive
  /// the instance. A call that fails changes nothing. This thread's Interrupt may end it.
  std::vector<HostTensor> call(size_t function, std::span<const HostTensor> inputs);

  /// The same, into one tensor for each result. With a profile, each dispatch runs by itself and
  /// is added to it.
  void call(size_t function, std::span<const HostTensor> inputs, std::span<HostTensor> results,
            Profile* profile = nullptr);

  /// Restarts the random ops from `seed`. Fails if there are none.
  void seed(uint64_t seed);

  /// The globals that calls change, in the model's own shapes, as Module::state describes them.
  std::vector<HostTensor> readState();
  /// Tensors that do not fit change nothing.
  void writeState(std::span<const HostTensor> state);

  DeviceTensor upload(const HostTensor& tensor);
  /// For a tensor whose bytes are in the memory of this GPU, and belong to another library. What is
  /// queued on `stream` has still to write them.
  DeviceTensor wrap(HostTensor tensor, void* stream);
  /// As `call`, but no element passes through the host.
  std::vector<DeviceTensor> callOnDevice(size_t function, std::span<const DeviceTensor> inputs);

 private:
  void recoverFromFork();
  void refuseTornGlobals() const;
  /// Of the function that reads the state, or the one that writes it. Null if there is no state.
  const format::SignatureT* stateSignature(size_t index) const;
  std::unique_ptr<Frame> takeFrame();
  void returnFrame(std::unique_ptr<Frame> frame) noexcept;
  void run(size_t function, const format::SignatureT& signature, std::span<const HostTensor> inputs,
           std::span<HostTensor> results, Residence residence, Profile* profile);

  std::shared_ptr<Executable> executable_;
  Environment environment_;
  std::shared_timed_mutex globalsMutex_;
  /// This process was forked while a call was writing into a global's own buffer.
  bool areGlobalsTorn_ = false;

  /// Has room for every frame, so that returning one does not allocate.
  std::vector<std::unique_ptr<Frame>> idleFrames_;
  size_t runningCalls_ = 0;
  ForkSafeMutex framesMutex_;

  ForkHandler onFork_{[this] { recoverFromFork(); }};
};

}  // namespace ingot::runtime
