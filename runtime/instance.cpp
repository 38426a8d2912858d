#include "runtime/instance.h"

#include "format/file_header.h"
#include "format/random_state.h"
#include "format/signature.h"
#include "runtime/interrupt.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

void forEachConstant(const format::FunctionT& function, auto visit) {
  for (const format::Instruction& instruction : function.instructions)
    if (instruction.opcode() == format::Opcode::Constant) visit(instruction.b());
  for (const auto& dispatch : function.dispatches)
    for (const format::Binding& binding : dispatch->bindings)
      if (binding.space() == format::Space::Constant) visit(binding.index());
}

void awaitTurn(auto& lock) {
  if (lock.try_lock()) return;
  // The lock's holder may be the call that this one interrupts.
  if (Interrupt::isNested()) fail("the model's state is in use by a call that has not returned");
  if (!Interrupt::isArmed()) return lock.lock();
  while (!lock.try_lock_for(Interrupt::kWaitPerPoll)) Interrupt::check();
}

}  // namespace

Instance::Instance(std::shared_ptr<const Module> module, const InstanceOptions& options)
    : Instance(std::move(module), openDevice(options.device, options.threads), options.parameters) {
}

Instance::Instance(std::shared_ptr<const Module> module, std::shared_ptr<Device> device,
                   decltype(InstanceOptions::parameters) parameters)
    : module_(std::move(module)),
      parameters_(std::move(parameters)),
      preparations_(module_->functionCount()),
      constantOwners_(module_->metadata().constants.size()) {
  loadVariant(*device);
  environment_.pool = std::make_shared<BufferPool>(device);
  environment_.device = std::move(device);
  environment_.constants = std::vector<Block>(constantOwners_.size());
  environment_.globals.resize(variant().globals.size());
  initialize();
}

void Instance::initialize() {
  std::vector<bool> isNeeded(constantOwners_.size());
  for (const auto& function : variant().functions)
    forEachConstant(*function, [&](size_t index) { isNeeded[index] = true; });
  // Parameters are fetched now, because their files may be overwritten before the first call.
  for (size_t i = 0; parameters_ && i < isNeeded.size(); ++i) {
    try {
      if (isNeeded[i] && !module_->metadata().constants[i]->key.empty()) prepareConstant(i);
    } catch (const Error&) {
      continue;  // Only the functions that need this parameter fail, when they are called.
    }
  }
  if (!variant().initializer) return;

  Preparation preparation;
  run(*variant().initializer, preparation, {}, {}, {}, Residence::Host, nullptr);
  // Weights that the initializer has repacked are not held twice.
  for (const GlobalValue& global : environment_.globals)
    if (global.block && global.block->kind == Block::Kind::Constant)
      isNeeded[global.block - environment_.constants.data()] = true;
  for (size_t i = 0; i < isNeeded.size(); ++i)
    if (!isNeeded[i]) constantOwners_[i].reset();
}

/// The calls of other threads never end in the child, and their frames and buffers are lost.
void Instance::recoverFromFork() {
  std::construct_at(&globalsMutex_);
  std::construct_at(&preparationMutex_);
  areGlobalsTorn_ = environment_.isOverwriting;
  runningCalls_ = 0;
}

Instance::~Instance() {
  Recorder recorder(*environment_.device, *environment_.executable, *environment_.pool);
  for (GlobalValue& global : environment_.globals) recorder.hold(global.block, nullptr);
}

void Instance::loadVariant(Device& device) {
  std::string refusal =
      fmt::format("'{0}' has no code for {1}; recompile the model with --target={1}",
                  module_->name(), device.target());
  for (const auto& variant : module_->metadata().variants) {
    if (variant->target != device.target()) continue;
    try {
      environment_.executable = device.load(*variant);
      environment_.variant = variant.get();
      return;
    } catch (const UnfitVariant& error) {
      // The last asks for the least.
      refusal = error.what();
    }
  }
  throw Error(refusal);
}

std::vector<HostTensor> Instance::call(size_t function, std::span<const HostTensor> inputs) {
  std::vector<HostTensor> results(module_->signature(function).results.size());
  call(function, inputs, results);
  return results;
}

void Instance::call(size_t function, std::span<const HostTensor> inputs,
                    std::span<HostTensor> results, Profile* profile) {
  const format::SignatureT& signature = module_->signature(function);
  checkInputs(signature, inputs);
  if (results.size() != signature.results.size())
    fail("'{}' has {} results, not {}", signature.name, signature.results.size(), results.size());
  run(*variant().functions[function], preparations_[function], signature, inputs, results,
      Residence::Host, profile);
}

void Instance::seed(uint64_t seed) {
  const format::RandomState state{seed};
  std::unique_lock writing(globalsMutex_, std::defer_lock);
  awaitTurn(writing);
  Recorder recorder(*environment_.device, *environment_.executable, *environment_.pool);
  bool found = false;
  for (size_t i = 0; i < environment_.globals.size(); ++i) {
    if (!format::isRandomState(variant().globals[i]->name)) continue;
    found = true;
    Block* block = nullptr;
    recorder.allocate(block, sizeof(state));
    const auto release = [&](Block** holder) { recorder.hold(*holder, nullptr); };
    const std::unique_ptr<Block*, decltype(release)> held(&block, release);
    environment_.device->write(block->buffer, std::as_bytes(std::span(&state, 1)));
    const std::scoped_lock lock(environment_.commitMutex);
    std::swap(block, environment_.globals[i].block);
  }
  if (!found) fail("{}", format::kNothingToSeed);
}

DeviceTensor Instance::upload(const HostTensor& tensor) {
  const size_t size = denseByteSize(tensor.type, tensor.shape);
  if (tensor.bytes.size() != size)
    fail("the tensor has {} bytes, but {} takes {}", tensor.bytes.size(),
         typeText(tensor.type, tensor.shape), size);
  DeviceTensor result;
  result.device_ = environment_.device;
  result.tensor_ = {tensor.type, tensor.shape};
  Block* block = environment_.pool->take(size, Fit::Tight);
  result.tensor_.bytes = environment_.pool->lend(block, size);
  environment_.device->write(block->buffer, {tensor.bytes.data(), size});
  return result;
}

std::vector<DeviceTensor> Instance::callOnDevice(size_t function,
                                                 std::span<const DeviceTensor> inputs) {
  const format::SignatureT& signature = module_->signature(function);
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
  run(*variant().functions[function], preparations_[function], signature, given, made,
      Residence::Device, nullptr);
  for (size_t i = 0; i < made.size(); ++i) {
    results[i].device_ = environment_.device;
    results[i].tensor_ = std::move(made[i]);
  }
  return results;
}

void Instance::run(const format::FunctionT& function, Preparation& preparation,
                   const format::SignatureT& signature, std::span<const HostTensor> inputs,
                   std::span<HostTensor> results, Residence residence, Profile* profile) {
  Interrupt::check(0);
  if (!preparation.done) prepare(function, preparation);
  if (areGlobalsTorn_ && (preparation.readsGlobals || preparation.writesGlobals))
    fail("this process was forked while a call was changing the model's state; load it again");
  std::unique_lock writing(globalsMutex_, std::defer_lock);
  std::shared_lock reading(globalsMutex_, std::defer_lock);
  if (preparation.writesGlobals)
    awaitTurn(writing);
  else if (preparation.readsGlobals)
    awaitTurn(reading);

  std::unique_ptr<Frame> frame = takeFrame();
  try {
    frame->run(function, preparation.fits, signature, inputs, results, residence, profile);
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

void Instance::prepare(const format::FunctionT& function, Preparation& preparation) {
  const std::scoped_lock lock(preparationMutex_);
  if (preparation.done) return;
  for (const format::Instruction& instruction : function.instructions) {
    preparation.readsGlobals |= instruction.opcode() == format::Opcode::GetGlobal;
    preparation.writesGlobals |= instruction.opcode() == format::Opcode::SetGlobal ||
                                 instruction.opcode() == format::Opcode::Extend ||
                                 instruction.opcode() == format::Opcode::Update;
  }
  forEachConstant(function, [&](size_t index) { prepareConstant(index); });
  preparation.fits = fitsOfSlots(function);
  preparation.done = true;
}

void Instance::prepareConstant(size_t index) {
  if (constantOwners_[index]) return;
  const format::ConstantT& constant = *module_->metadata().constants[index];
  const Bytes bytes = constant.key.empty() ? module_->constant(index) : parameterBytes(constant);
  Block& block = environment_.constants[index];
  block.kind = Block::Kind::Constant;
  block.size = bytes.size();

  const std::shared_ptr<Device>& device = environment_.device;
  if (device->sharesHostMemory()) {
    block.buffer = {const_cast<std::byte*>(bytes.data()), bytes.size()};
    constantOwners_[index] = std::make_shared<Bytes>(bytes);
    return;
  }
  block.buffer = device->allocate(bytes.size());
  std::shared_ptr<void> owner(&block,
                              [device, buffer = block.buffer](void*) { device->free(buffer); });
  device->write(block.buffer, {bytes.data(), bytes.size()});
  constantOwners_[index] = std::move(owner);
}

Bytes Instance::parameterBytes(const format::ConstantT& parameter) const {
  if (!parameters_)
    fail("'{}' needs the parameter '{}', and no parameter file was given", module_->name(),
         parameter.key);
  Bytes bytes = parameters_(parameter);
  if (bytes.size() != parameter.size)
    fail("the parameter '{}' has {} bytes, but the model expects {}", parameter.key, bytes.size(),
         parameter.size);
  const size_t alignment =
      parameter.port ? byteSize(realType(parameter.port->type)) : format::kBufferAlignment;
  return reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0 ? bytes : join({&bytes, 1});
}

}  // namespace ingot::runtime
