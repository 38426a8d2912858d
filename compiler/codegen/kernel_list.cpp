#include "compiler/codegen/kernel_list.h"

#include "compiler/ir/rewriting.h"

namespace ingot::codegen {
namespace {

/// Kernels that differ only in where they load and store, as those of a wide concat or split do,
/// become one if there are more than this. It is passed at most kMostOffsets numbers for that.
constexpr size_t kFewKernels = 8, kMostOffsets = 4;

std::vector<int64_t> offsetsOf(const Kernel& kernel) {
  std::vector<int64_t> offsets;
  forEachStatement(kernel.body, [&](const Statement& s) {
    if (s.isAccess()) offsets.push_back(s.dim.offset());
  });
  return offsets;
}

/// Makes the first of `alike` serve the nests of all, if their offsets allow.
void merge(ArrayRef<ListedKernel*> alike) {
  const auto offsets =
      llvm::map_to_vector(alike, [](auto* each) { return offsetsOf(each->kernel); });
  auto differs = [&](size_t access) {
    return llvm::any_of(offsets, [&](auto& own) { return own[access] != offsets[0][access]; });
  };
  if (llvm::count_if(llvm::seq(offsets[0].size()), differs) > kMostOffsets) return;
  Kernel& kernel = alike[0]->kernel;
  size_t next = 0;
  changeEachStatement(kernel.body, [&](Statement& s) {
    if (!s.isAccess()) return;
    const size_t access = next++;
    if (!differs(access)) return;
    // The common step keeps what is known of the alignment, and the range keeps the bounds.
    int64_t low = s.dim.offset(), high = low, step = 0;
    for (const std::vector<int64_t>& own : offsets) {
      low = std::min(low, own[access]), high = std::max(high, own[access]);
      step = std::gcd(step, own[access] - s.dim.offset());
    }
    const Dim symbol =
        Dim::symbol(fmt::format("s{}", kernel.symbols.size()), {0, (high - low) / step});
    kernel.symbols.push_back(symbol);
    s.dim += low - s.dim.offset() + step * symbol;
    for (auto [each, own] : llvm::zip(alike, offsets))
      for (auto& [nest, arguments] : each->calls)
        arguments.sizes.push_back((own[access] - low) / step);
  });
  for (ListedKernel* other : alike.drop_front())
    llvm::append_range(alike[0]->calls, std::exchange(other->calls, {}));
}

}  // namespace

std::vector<ListedKernel> listKernels(const ir::Program& program) {
  std::vector<ListedKernel> list;
  llvm::StringMap<size_t> numbers;
  ir::forEachHostBlock(program, [&](mlir::Block& block) {
    for (ir::NestOp nest : block.getOps<ir::NestOp>()) {
      auto [kernel, arguments] = extractKernel(nest);
      const auto [entry, isNew] = numbers.try_emplace(kernel.str(), list.size());
      if (isNew) list.push_back({std::move(kernel), ir::describe(nest.getLoc()), {}});
      list[entry->second].calls.emplace_back(nest, std::move(arguments));
    }
  });

  std::map<std::string, std::vector<ListedKernel*>> groups;
  for (ListedKernel& listed : list) {
    Kernel bare = listed.kernel;
    changeEachStatement(bare.body, [](Statement& s) {
      if (s.isAccess()) s.dim += -s.dim.offset();
    });
    groups[bare.str()].push_back(&listed);
  }
  for (const auto& [text, alike] : groups)
    if (alike.size() > kFewKernels) merge(alike);
  std::erase_if(list, [](const ListedKernel& listed) { return listed.calls.empty(); });
  return list;
}

std::string nameOf(const Kernel& kernel, size_t number, std::string_view kind) {
  const bool loops =
      llvm::any_of(kernel.body.statements, [](auto& s) { return !s.blocks.empty(); });
  std::string name = fmt::format("k{}_{}", number, !kind.empty() ? kind : loops ? "loop" : "map");
  for (auto [i, size] : llvm::enumerate(kernel.domain))
    name += (i == 0 ? "_" : "x") + (size.isConstant() ? size.str() : "N");
  return name;
}

void ListedKernel::launch(uint32_t number, const Dim& applies, ArrayRef<Dim> scalars,
                          const Dim& tasks, const Dim& scratch, Launches& launches) const {
  const Dim operations = countOperations(kernel);
  for (const auto& [nest, arguments] : calls) {
    auto inModel = [&](const Dim& dim) { return substitute(dim, kernel.symbols, arguments.sizes); };
    Launch launch{number,
                  inModel(applies),
                  {},
                  llvm::map_to_vector<4>(scalars, inModel),
                  inModel(tasks),
                  inModel(operations),
                  inModel(scratch)};
    for (auto [tensor, binding] : llvm::zip(arguments.tensors, kernel.bindings))
      if (!binding.isScratch)
        launch.bindings.emplace_back(tensor, !binding.written ? format::Access::Read
                                             : binding.read   ? format::Access::ReadWrite
                                                              : format::Access::Write);
    launches[nest].push_back(std::move(launch));
  }
}

format::KernelT& ListedKernel::describeIn(format::VariantT& variant, const std::string& name,
                                          const BoundsReport& bounds, bool checked) const {
  format::KernelT& added = *variant.kernels.emplace_back(std::make_unique<format::KernelT>());
  added.name = name;
  added.accesses = bounds.accesses;
  added.proved = bounds.proved;
  added.bindings =
      llvm::count_if(kernel.bindings, [](const Binding& each) { return !each.isScratch; });
  added.errors = kernel.errors;
  if (checked || bounds.tested > 0)
    for (auto [i, binding] : llvm::enumerate(kernel.bindings))
      added.errors.push_back(
          fmt::format("{}: internal error: kernel {} {} outside elements [0, {}) of its tensor b{}",
                      source, name, binding.written ? "stores" : "loads", binding.count.str(), i));
  return added;
}

}  // namespace ingot::codegen
