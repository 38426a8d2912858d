#include "compiler/package/constant_pool.h"

#include <xxhash.h>

#include "compiler/ir/rewriting.h"
#include "compiler/package/parameters.h"
#include "format/container.h"

namespace ingot {
namespace {

void leaveOutRepeatedShaders(format::ModuleT& module) {
  llvm::DenseMap<ArrayRef<uint8_t>, uint32_t> places;
  uint32_t fromEnd = 0;
  for (const auto& variant : llvm::reverse(module.variants)) {
    if (!variant->gpu) continue;
    for (const auto& shader : llvm::reverse(variant->gpu->shaders))
      if (const auto [later, isNew] = places.try_emplace(shader->code, ++fromEnd); !isNew) {
        shader->repeats = fromEnd - later->second;
        shader->code.clear();
      }
  }
}

}  // namespace

std::optional<uint32_t> ConstantPool::numberOf(mlir::Value tensor) {
  if (const auto found = numbers_.find(tensor); found != numbers_.end()) return found->second;
  if (auto op = tensor.getDefiningOp<ir::ConstantOp>())
    return numbers_[tensor] = add(op.getBytes());
  if (auto op = tensor.getDefiningOp<ir::ParameterOp>()) return numbers_[tensor] = add(op);
  return std::nullopt;
}

uint32_t ConstantPool::add(const Bytes& bytes) {
  const uint64_t checksum = XXH3_64bits(bytes.data(), bytes.size());
  for (const auto& [key, number] : llvm::make_range(byChecksum_.equal_range(checksum)))
    if (contents_[number].text() == bytes.text()) return number;
  byChecksum_.emplace(checksum, constants_.size());
  format::ConstantT& constant = *constants_.emplace_back(std::make_unique<format::ConstantT>());
  constant.offset = llvm::alignTo(dataSize_, format::kBufferAlignment);
  constant.size = bytes.size();
  constant.checksum = checksum;
  dataSize_ = constant.offset + constant.size;
  contents_.push_back(bytes);
  return constants_.size() - 1;
}

uint32_t ConstantPool::add(ir::ParameterOp parameter) {
  constants_.push_back(std::make_unique<format::ConstantT>(describeParameter(parameter)));
  contents_.emplace_back();
  return constants_.size() - 1;
}

std::vector<Bytes> ConstantPool::writeModule(format::ModuleT module) && {
  module.constants = std::move(constants_);
  leaveOutRepeatedShaders(module);
  return format::writeContainer({}, module, contents_);
}

}  // namespace ingot
