#include "runtime/instance.h"

#include "format/gpu_abi.h"
#include "format/random_state.h"
#include "format/signature.h"
#include "runtime/interrupt.h"

namespace ingot::runtime {
namespace {

void awaitTurn(auto& lock) {
  if (lock.try_lock()) return;
  // The lock's holder may be the call that this one interrupts.
  if (Interrupt::isNested()) fail("the model's state is in use by a call that has not returned");
  if (!Interrupt::isArmed()) return lock.lock();
  while (!lock.try_lock_for(Interrupt::kWaitPerPoll)) Interrupt::check();
}

size_t checkedSize(const HostTensor& tensor) {
  const size_t size = denseByteSize(tensor.type, tensor.shape);
  if (tensor.bytes.size() != size)
    fail("the tensor has {} bytes, but {} takes {}", tensor.bytes.size(),
         typeText(tensor.type, tensor.shape), size);
  return size;
}

}  // namespace

Instance::Instance(std::shared_ptr<const Module> module, const InstanceOptions& options)
    : Instance(std::make_shared<Executable>(
          std::move(module), openDevice(options.device, options.threads), options.parameters)) {}

Instance::Instance(std::shared_ptr<Executable> executable)
    : executable_(std::move(executable)), environment_(executable_->newEnvironment()) {
  executable_->setInitialState(environment_);
}

Instance::Instance(ForkOf source)
    : executable_(source.instance.executable_), environment_(executable_->newEnvironment()) {
  Instance& parent = source.instance;
  parent.refuseTornGlobals();
  std::shared_lock reading(parent.globalsMutex_, std::defer_lock);
  awaitTurn(reading);
  Recorder recorder(environment_.device, environment_.code, *environment_.pool);
  try {
    for (size_t i = 0; i < environment_.globals.size(); ++i) {
      const GlobalValue& value = parent.environment_.globals[i];
      GlobalValue& own = environment_.globals[i];
      own.shape = value.shape;
      recorder.hold(own.block, value.block);
      if (own.block && own.block->kind == Block::Kind::Pooled)
        recorder.replaceWithCopy(own.block, own.block->size, own.block->size);
    }
    recorder.flush();
  } catch (...) {
    // The parent's blocks must be let go while it still holds them, or they would enter this pool.
    recorder.discard();
    for (GlobalValue& own : environment_.globals) recorder.hold(own.block, nullptr);
    throw;
  }
}

void Instance::refuseTornGlobals() const {
  if (areGlobalsTorn_)
    fail("this process was forked while a call was changing the model's state; load it again");
}

/// The calls of other threads never end in the child, and their frames and buffers are lost.
void Instance::recoverFromFork() {
  std::construct_at(&globalsMutex_);
  areGlobalsTorn_ = environment_.isOverwriting;
  runningCalls_ = 0;
}

std::vector<HostTensor> Instance::call(size_t function, std::span<const HostTensor> inputs) {
  std::vector<HostTensor> results(module().signature(function).results.size());
  call(function, inputs, results);
  return results;
}

void Instance::call(size_t function, std::span<const HostTensor> inputs,
                    std::span<HostTensor> results, Profile* profile) {
  const format::SignatureT& signature = module().signature(function);
  checkInputs(signature, inputs);
  if (results.size() != signature.results.size())
    fail("'{}' has {} results, not {}", signature.name, signature.results.size(), results.size());
  run(function, signature, inputs, results, Residence::Host, profile);
}

const format::SignatureT* Instance::stateSignature(size_t index) const {
  const auto& signatures = module().metadata().state_signatures;
  if (signatures.empty() && executable_->hasState())
    fail("'{}' was compiled before state could be read or written; compile it again",
         module().name());
  return signatures.empty() ? nullptr : signatures[index].get();
}

std::vector<HostTensor> Instance::readState() {
  const format::SignatureT* signature = stateSignature(0);
  std::vector<HostTensor> state(module().state().size());
  if (signature) run(module().functionCount(), *signature, {}, state, Residence::Host, nullptr);
  return state;
}

void Instance::writeState(std::span<const HostTensor> state) {
  const format::SignatureT* signature = stateSignature(1);
  if (state.size() != module().state().size())
    fail("the state of '{}' has {} tensors, not {}", module().name(), module().state().size(),
         state.size());
  if (!signature) return;
  checkInputs(*signature, state);
  run(module().functionCount() + 1, *signature, state, {}, Residence::Host, nullptr);
}

void Instance::seed(uint64_t seed) {
  const format::RandomState state{seed};
  std::unique_lock writing(globalsMutex_, std::defer_lock);
  awaitTurn(writing);
  Recorder recorder(environment_.device, environment_.code, *environment_.pool);
  bool found = false;
  for (size_t i = 0; i < environment_.globals.size(); ++i) {
    if (!format::isRandomState(variant().globals[i]->name)) continue;
    found = true;
    Block* block = nullptr;
    recorder.allocate(block, sizeof(state));
    const auto release = [&](Block** holder) { recorder.hold(*holder, nullptr); };
    const std::unique_ptr<Block*, decltype(release)> held(&block, release);
    environment_.device.write(block->buffer, std::as_bytes(std::span(&state, 1)));
    const std::scoped_lock lock(environment_.commitMutex);
    std::swap(block, environment_.globals[i].block);
  }
  if (!found) fail("{}", format::kNothingToSeed);
}

DeviceTensor Instance::wrap(HostTensor tensor, void* stream) {
  checkedSize(tensor);
  if (!environment_.device.hasAddresses())
    fail("only CUDA and HIP take tensors by their addresses");
  if (reinterpret_cast<uintptr_t>(tensor.bytes.data()) % format::gpu::paddedLength(1) != 0)
    fail("a tensor on a GPU must start at a multiple of {} bytes", format::gpu::paddedLength(1));
  environment_.device.follow(stream);
  DeviceTensor result;
  result.device_ = executable_->device();
  result.tensor_ = std::move(tensor);
  return result;
}

DeviceTensor Instance::upload(const HostTensor& tensor) {
  const size_t size = checkedSize(tensor);
  DeviceTensor result;
  result.device_ = executable_->device();
  result.tensor_ = {tensor.type, tensor.shape};
  Block* block = environment_.pool->take(size, Fit::Tight);
  result.tensor_.bytes = environment_.pool->lend(block, size);
  environment_.device.write(block->buffer, {tensor.bytes.data(), size});
  return result;
}

std::vector<DeviceTensor> Instance::callOnDevice(size_t function,
                                                 std::span<const DeviceTensor> inputs) {
  const format::SignatureT& signature = module().signature(function);
  std::vector<HostTensor> given;
  for (const DeviceTensor& input : inputs) given.push_back(input.tensor_);
  checkInputs(signature, given);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Device& home = *inputs[i].device_;
    if (&home != &device() && !(home.sharesHostMemory() && device().sharesHostMemory()))
      fail("{} is on another device: {}", inputText(signature, i), home.description());
  }
  std::vector<HostTensor> made(signature.results.size());
  std::vector<DeviceTensor> results(made.size());
  run(function, signature, given, made, Residence::Device, nullptr);
  for (size_t i = 0; i < made.size(); ++i) {
    results[i].device_ = executable_->device();
    results[i].tensor_ = std::move(made[i]);
  }
  return results;
}

void Instance::run(size_t function, const format::SignatureT& signature,
                   std::span<const HostTensor> inputs, std::span<HostTensor> results,
                   Residence residence, Profile* profile) {
  Interrupt::check(0);
  const Executable::Preparation& preparation = executable_->prepare(function);
  if (preparation.readsGlobals || preparation.writesGlobals) refuseTornGlobals();
  std::unique_lock writing(globalsMutex_, std::defer_lock);
  std::shared_lock reading(globalsMutex_, std::defer_lock);
  if (preparation.writesGlobals)
    awaitTurn(writing);
  else if (preparation.readsGlobals)
    awaitTurn(reading);

  std::unique_ptr<Frame> frame = takeFrame();
  try {
    frame->run(executable_->function(function), preparation.fits, signature, inputs, results,
               residence, profile);
  } catch (...) {
    returnFrame(std::move(frame));
    throw;
  }
  returnFrame(std::move(frame));
}

std::unique_ptr<Frame> Instance::takeFrame() {
  const std::scoped_lock lock(framesMutex_);
  if (idleFrames_.empty()) {
    idleFrames_.reserve(runningCalls_ + 1);
    idleFrames_.push_back(std::make_unique<Frame>(environment_));
  }
  std::unique_ptr<Frame> frame = std::move(idleFrames_.back());
  idleFrames_.pop_back();
  ++runningCalls_;
  return frame;
}

void Instance::returnFrame(std::unique_ptr<Frame> frame) noexcept {
  std::unique_lock lock(framesMutex_);
  idleFrames_.push_back(std::move(frame));
  const bool isLast = --runningCalls_ == 0;
  lock.unlock();
  environment_.pool->endCall(isLast);
}

}  // namespace ingot::runtime
