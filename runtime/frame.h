// Runs host programs, one call at a time. Its storage is kept from call to call.
#pragma once

#include <chrono>
#include <deque>
#include <span>
#include <vector>

#include "format/host_tensor.h"
#include "runtime/journal.h"
#include "runtime/recorder.h"

namespace ingot::runtime {

struct GlobalValue {
  Block* block = nullptr;
  std::vector<int64_t> shape;
};

/// What the calls of one instance share.
struct Environment {
  ~Environment();

  Device& device;
  const Code& code;
  const format::VariantT& variant;
  /// Those that a function uses are filled in before its first call.
  std::span<Block> constants;
  std::shared_ptr<BufferPool> pool;
  std::vector<GlobalValue> globals;
  /// Whether the running call has written into a global's own buffer.
  std::atomic<bool> isOverwriting = false;
  /// Held while globals are replaced, so that a forked child has all the old ones or all the new.
  ForkSafeMutex commitMutex;
};

/// For each of a function's slots, how closely its buffers should fit: tightly for results.
std::vector<Fit> fitsOfSlots(const format::FunctionT& function);

/// Totals over every time that one of a function's dispatches ran.
struct DispatchProfile {
  using TimePoint = std::chrono::steady_clock::time_point;
  /// When each began and ended.
  std::vector<std::pair<TimePoint, TimePoint>> runs;
  double seconds = 0;
  double operations = 0;
  /// The size of its bindings, twice for those both read and written.
  double bytes = 0;
};
/// Indexed as the function's dispatches are.
using Profile = std::vector<DispatchProfile>;

/// Where a call's inputs and results are. On the device, their bytes are from BufferPool::lend.
enum class Residence : uint8_t { Host, Device };

class Frame {
 public:
  explicit Frame(Environment& environment);

  /// The inputs fit the signature, and the caller has the right to use the globals.
  void run(const format::FunctionT& function, std::span<const Fit> fits,
           const format::SignatureT& signature, std::span<const HostTensor> inputs,
           std::span<HostTensor> results, Residence residence, Profile* profile);

 private:
  void enter(const format::FunctionT& function, std::span<const HostTensor> inputs);
  void interpret(const format::FunctionT& function, Profile* profile);
  void leave(const format::FunctionT& function, const format::SignatureT& signature,
             std::span<HostTensor> results);
  /// Whether the caller gets the device's buffers themselves, and not copies.
  bool lendsResults() const;
  Fit fitOf(uint32_t slot) const;
  void commitGlobals() noexcept;
  void restoreGlobals() noexcept;
  void reset() noexcept;

  void dispatch(const format::DispatchT& dispatch);
  void timeDispatch(const format::DispatchT& dispatch, DispatchProfile& profile);
  void callCustomOp(const format::CallT& call);
  void own(Block*& holder, size_t size, Fit fit);
  void extend(Block*& holder, size_t kept, size_t size);
  void update(const format::Instruction& instruction);
  void getGlobal(const format::Instruction& instruction);
  void setGlobal(const format::Instruction& instruction);
  int64_t read(const Block* block, int64_t offset, int64_t size);
  size_t sizeIn(uint32_t index) const;
  [[noreturn]] void failWith(const format::MessageT& message) const;

  Environment& environment_;
  Recorder recorder_;
  Residence residence_ = Residence::Host;
  std::span<const Fit> fits_;
  Journal journal_;
  std::vector<int64_t> registers_;
  std::vector<Block*> slots_;
  std::vector<Block*> results_;
  std::deque<Block> inputs_;
  /// New values of globals, which take effect when the call succeeds.
  std::vector<GlobalValue> staged_;
  bool changesGlobals_ = false;
};

}  // namespace ingot::runtime
