#include "runtime/saved_state.h"

#include <xxhash.h>

#include "format/container.h"
#include "format/signature.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

HostTensor tensorIn(const format::Container& container, const format::ConstantT& constant) {
  const Bytes data = container.data();
  if (!constant.port || constant.port->type > ElementType::MAX || constant.offset > data.size() ||
      constant.size > data.size() - constant.offset)
    container.failAsDamaged("a tensor is not described in full");
  HostTensor tensor{constant.port->type, {}, data.slice(constant.offset, constant.size)};
  for (const auto& size : constant.port->shape) tensor.shape.push_back(size->size);
  if (XXH3_64bits(tensor.bytes.data(), tensor.bytes.size()) != constant.checksum)
    container.failAsDamaged(fmt::format("`{}` does not match its checksum", constant.port->name));
  return tensor;
}

}  // namespace

std::vector<Bytes> saveState(Instance& instance) {
  format::ModuleT saved;
  saved.name = instance.module().metadata().name;
  saved.fingerprint = instance.module().metadata().fingerprint;
  std::vector<Bytes> contents;
  uint64_t end = 0;
  for (const HostTensor& tensor : instance.readState()) {
    auto& constant = *saved.constants.emplace_back(std::make_unique<format::ConstantT>());
    constant.offset = (end + format::kBufferAlignment - 1) & -format::kBufferAlignment;
    constant.size = tensor.bytes.size();
    constant.checksum = XXH3_64bits(tensor.bytes.data(), tensor.bytes.size());
    constant.port = std::make_unique<format::PortT>();
    constant.port->name = instance.module().state()[contents.size()]->name;
    constant.port->type = tensor.type;
    for (const int64_t size : tensor.shape)
      constant.port->shape.emplace_back(std::make_unique<format::DimensionT>())->size = size;
    contents.push_back(tensor.bytes);
    end = constant.offset + constant.size;
  }
  return format::writeContainer({format::kStateMagic, format::kStateVersion}, saved, contents);
}

void loadState(Instance& instance, Bytes file) {
  if (!file.text().starts_with({format::kStateMagic.data(), format::kStateMagic.size()}))
    fail("this is not a state that Ingot has saved");
  if (reinterpret_cast<uintptr_t>(file.data()) % format::kBufferAlignment != 0)
    file = join({&file, 1});
  const format::Container container(file, "the saved state", format::kStateVersion, "");
  const format::ModuleT saved = container.metadata();
  const auto ports = instance.module().state();
  if (saved.constants.size() != ports.size())
    fail("the saved state is of another model: it has {} tensors, and this model {}",
         saved.constants.size(), ports.size());
  std::vector<HostTensor> state;
  for (const auto& constant : saved.constants) {
    const format::PortT& port = *ports[state.size()];
    const HostTensor& tensor = state.emplace_back(tensorIn(container, *constant));
    if (constant->port->name != port.name || !acceptsTensor(port, tensor.type, tensor.shape))
      fail("the saved state is of another model: it has `{}` as {}, and this model `{}` as {}",
           constant->port->name, typeText(tensor.type, tensor.shape), port.name, typeText(port));
  }
  if (saved.fingerprint != instance.module().metadata().fingerprint)
    fail("the saved state is of a model with other weights");
  instance.writeState(state);
}

}  // namespace ingot::runtime
