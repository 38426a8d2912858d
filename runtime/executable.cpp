#include "runtime/executable.h"

#include <algorithm>
#include <map>
#include <set>

#include "format/custom_ops.h"
#include "format/file_header.h"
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

std::vector<bool> mutableGlobals(const format::VariantT& variant) {
  std::vector<bool> isMutable(variant.globals.size());
  for (const auto& function : variant.functions)
    for (const format::Instruction& instruction : function->instructions)
      if (instruction.opcode() == format::Opcode::SetGlobal) isMutable[instruction.b()] = true;
  return isMutable;
}

/// A copy of the block's bytes, or none if they are all zero, as those of an empty cache are.
Bytes bytesUnlessZero(Device& device, const Block& block) {
  constexpr size_t kChunkBytes = 4 << 20;
  std::vector<std::byte> chunk;
  for (size_t offset = 0; offset < block.size; offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, block.size - offset));
    device.read(block.buffer, offset, chunk);
    if (std::ranges::count(chunk, std::byte{0}) == chunk.size()) continue;
    Memory copy(block.size);
    device.read(block.buffer, 0, {copy.data(), block.size});
    return std::move(copy).freeze();
  }
  return {};
}

}  // namespace

Executable::Executable(std::shared_ptr<const Module> module, std::shared_ptr<Device> device,
                       ParameterLookup parameters)
    : module_(std::move(module)),
      device_(std::move(device)),
      parameters_(std::move(parameters)),
      preparations_(module_->functionCount() + module_->metadata().state_signatures.size()),
      constants_(module_->metadata().constants.size()),
      constantOwners_(constants_.size()) {
  loadVariant();
  refuseMissingCustomOps();
  initialize();
}

void Executable::loadVariant() {
  std::string refusal =
      fmt::format("'{0}' has no code for {1}; recompile the model with --target={1}",
                  module_->name(), device_->target());
  for (const auto& variant : module_->metadata().variants) {
    if (variant->target != device_->target()) continue;
    try {
      code_ = device_->load(*variant);
      variant_ = variant.get();
      if (!variant->self_check) return;
      Environment environment = newEnvironment();
      runOnce(*variant->self_check, environment);
      return;
    } catch (const UnfitVariant& error) {
      // The last asks for the least.
      refusal = error.what();
    } catch (const Error& error) {
      if (!variant->self_check) throw;
      refusal = error.what();
      fmt::print(stderr,
                 "warning: the matrix units of {} are not used, so '{}' will be slower: {}\n",
                 device_->description(), module_->name(), refusal);
    }
  }
  throw Error(refusal);
}

void Executable::runOnce(const format::FunctionT& function, Environment& environment) {
  Preparation preparation;
  prepare(function, preparation);
  Frame(environment).run(function, preparation.fits, {}, {}, {}, Residence::Host, nullptr);
}

void Executable::initialize() {
  std::vector<bool> isNeeded(constants_.size());
  for (const auto& function : variant_->functions)
    forEachConstant(*function, [&](size_t index) { isNeeded[index] = true; });
  // Parameters are fetched now, because their files may be overwritten before the first call.
  for (size_t i = 0; parameters_ && i < isNeeded.size(); ++i) {
    try {
      if (isNeeded[i] && !module_->metadata().constants[i]->key.empty()) prepareConstant(i);
    } catch (const Error&) {
      continue;  // Only the functions that need this parameter fail, when they are called.
    }
  }
  if (!variant_->initializer) return;

  Environment environment = newEnvironment();
  runOnce(*variant_->initializer, environment);
  // Weights that the initializer has repacked are not held twice.
  for (const GlobalValue& global : environment.globals)
    if (global.block && global.block->kind == Block::Kind::Constant)
      isNeeded[global.block - constants_.data()] = true;
  for (size_t i = 0; i < isNeeded.size(); ++i)
    if (!isNeeded[i]) constantOwners_[i].reset();
  keepInitialValues(environment);
}

void Executable::keepInitialValues(Environment& initialized) {
  const std::vector<bool> isMutable = mutableGlobals(*variant_);
  std::map<const Block*, Block*> weightOf;
  for (size_t i = 0; i < isMutable.size(); ++i) {
    Block* const block = initialized.globals[i].block;
    InitialValue& value = initialValues_.emplace_back(initialized.globals[i].shape);
    if (!block || block->kind == Block::Kind::Constant) {
      value.shared = block;
    } else if (isMutable[i]) {
      value.size = block->size;
      value.bytes = bytesUnlessZero(*device_, *block);
    } else {
      Block*& weight = weightOf[block];
      if (!weight) {
        weight = &weights_.emplace_back(Block::Kind::Constant, block->buffer, block->size);
        // This holder never lets go, so the block does not return to the pool with the globals.
        ++block->holders;
        weightOwners_.push_back(initialized.pool->lend(block, block->size));
      }
      value.shared = weight;
    }
  }
}

Environment Executable::newEnvironment() {
  return {*device_,
          *code_,
          *variant_,
          constants_,
          std::make_shared<BufferPool>(device_),
          std::vector<GlobalValue>(variant_->globals.size())};
}

void Executable::setInitialState(Environment& environment) const {
  Recorder recorder(*device_, *code_, *environment.pool);
  for (size_t i = 0; i < initialValues_.size(); ++i) {
    const InitialValue& value = initialValues_[i];
    GlobalValue& global = environment.globals[i];
    global = {value.shared, value.shape};
    if (!value.size) continue;
    recorder.allocate(global.block, *value.size);
    const Buffer buffer = global.block->buffer;
    if (value.bytes.size() > 0)
      device_->write(buffer, {value.bytes.data(), value.bytes.size()});
    else if (device_->sharesHostMemory())
      std::fill_n(static_cast<std::byte*>(buffer.handle), *value.size, std::byte{0});
    else
      device_->write(buffer, std::vector<std::byte>(*value.size));
  }
}

const Executable::Preparation& Executable::prepare(size_t function) {
  Preparation& preparation = preparations_[function];
  if (!preparation.done) prepare(this->function(function), preparation);
  return preparation;
}

const format::FunctionT& Executable::function(size_t index) const {
  const size_t own = variant_->functions.size();
  return index < own ? *variant_->functions[index] : *variant_->state_functions[index - own];
}

bool Executable::hasState() const {
  return std::ranges::count(mutableGlobals(*variant_), true) > 0;
}

void Executable::refuseMissingCustomOps() const {
  std::set<std::string> missing;
  for (const auto& function : variant_->functions)
    for (const auto& call : function->calls)
      if (!findCustomOp(call->name, device_->target())) missing.insert(call->name);
  if (!missing.empty())
    fail("'{}' needs the custom op{} {}, which nothing has registered", module_->name(),
         missing.size() > 1 ? "s" : "", fmt::join(missing, ", "));
}

void Executable::prepare(const format::FunctionT& function, Preparation& preparation) {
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

void Executable::prepareConstant(size_t index) {
  if (constantOwners_[index]) return;
  const format::ConstantT& constant = *module_->metadata().constants[index];
  const Bytes bytes = constant.key.empty() ? module_->constant(index) : parameterBytes(constant);
  Block& block = constants_[index];
  block.kind = Block::Kind::Constant;
  block.size = bytes.size();

  if (device_->sharesHostMemory()) {
    block.buffer = {const_cast<std::byte*>(bytes.data()), bytes.size()};
    constantOwners_[index] = std::make_shared<Bytes>(bytes);
    return;
  }
  block.buffer = device_->allocate(bytes.size());
  std::shared_ptr<void> owner(
      &block, [device = device_, buffer = block.buffer](void*) { device->free(buffer); });
  device_->write(block.buffer, {bytes.data(), bytes.size()});
  constantOwners_[index] = std::move(owner);
}

Bytes Executable::parameterBytes(const format::ConstantT& parameter) const {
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
