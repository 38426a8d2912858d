#include "compiler/package/state_functions.h"

#include <set>

#include <xxhash.h>

#include "compiler/builder/views.h"

namespace ingot {
namespace {

/// Smaller constants are mostly sizes and indices, which depend on the flags and on the importer.
constexpr size_t kLeastBytesOfWeights = 256;

uint64_t hashOfWeights(const ir::Program& program) {
  std::set<uint64_t> hashes;
  program.module.get().walk([&](ir::ConstantOp op) {
    if (const Bytes bytes = op.getBytes(); bytes.size() >= kLeastBytesOfWeights)
      hashes.insert(XXH3_64bits(bytes.data(), bytes.size()));
  });
  const std::vector<uint64_t> sorted(hashes.begin(), hashes.end());
  return XXH3_64bits(sorted.data(), sorted.size() * sizeof(uint64_t));
}

class StateFunctions {
 public:
  explicit StateFunctions(ir::Program& program) : builder_(program), globals_(program.globals) {
    std::set<unsigned> changed;
    for (ir::FunctionOp function : program.functions)
      function.walk([&](ir::SetGlobalOp set) { changed.insert(set.getIndex()); });
    std::map<std::string, int> uses;
    for (const unsigned index : changed) {
      const std::string& name = globals_[index].name;
      if (globals_[index].remembers) {
        sizes_ = index;
        symbols_ = *globals_[index].remembers;
        continue;
      }
      const int earlier = uses[name]++;
      tensors_.emplace_back(index, earlier == 0 ? name : fmt::format("{}.{}", name, earlier));
    }
  }

  bool isEmpty() const { return tensors_.empty(); }

  void addReader() {
    builder_.function("read the state", {}, [&](ArrayRef<Tensor>) {
      const Shape values(sizes_ ? builder_.getGlobal(*sizes_).shape().drop_front()
                                : ArrayRef<Dim>());
      std::vector<Result> results;
      for (const auto& [index, name] : tensors_) {
        Tensor x = builder_.getGlobal(index);
        if (const auto& tensor = globals_[index].standsFor; tensor && tensor->first.empty()) {
          x = reshape(x, {});
        } else if (tensor) {
          Shape stored = withValues(tensor->first, values);
          std::rotate(stored.begin(), &stored[tensor->second], &stored[tensor->second] + 1);
          x = moveAxis(reshape(x, stored), 0, tensor->second);
        }
        results.push_back({{name}, x});
      }
      return results;
    });
  }

  void addWriter() {
    const auto given = llvm::map_to_vector(symbols_, [](const Dim& symbol) {
      return Dim::symbol(symbol.str(), {0, rangeOf(symbol).high});
    });
    std::vector<Input> inputs;
    for (const auto& [index, name] : tensors_) {
      const ir::Global& global = globals_[index];
      Shape shape = global.standsFor ? withValues(global.standsFor->first, given) : global.shape;
      for (auto [axis, size] : llvm::enumerate(shape))
        if (!global.standsFor && !size.isConstant())
          size = Dim::symbol(fmt::format("{}.{}", name, axis));
      inputs.push_back({{name}, global.type, shape});
    }
    builder_.function("the state", inputs, [&](ArrayRef<Tensor> state) {
      for (auto [index, x] : llvm::zip(llvm::make_first_range(tensors_), state)) {
        const auto& tensor = globals_[index].standsFor;
        const Tensor stored = tensor && x.rank() > 0 ? moveAxis(x, tensor->second, 0) : x;
        builder_.setGlobal(index, tensor ? reshape(stored, x.count()) : x);
      }
      // With every size at zero, it is the state of a model that has not been called.
      Dim wasCalled = 0;
      for (const Dim& size : given) wasCalled = max(wasCalled, min(size, 1));
      if (sizes_)
        builder_.setGlobal(*sizes_,
                           builder_.full(join({wasCalled, given, Dim(0)}), ElementType::Bool, 0));
      return std::vector<Result>();
    });
  }

 private:
  /// With `values` in the place of the remembered symbols.
  Shape withValues(Shape shape, ArrayRef<Dim> values) const {
    for (Dim& size : shape)
      if (!size.isConstant()) size = values[llvm::find(symbols_, size) - symbols_.begin()];
    return shape;
  }

  Builder builder_;
  const std::vector<ir::Global>& globals_;
  /// Each global that users see, with its name.
  std::vector<std::pair<unsigned, std::string>> tensors_;
  std::optional<unsigned> sizes_;
  Shape symbols_;
};

}  // namespace

uint64_t addStateFunctions(ir::Program& program) {
  StateFunctions functions(program);
  if (functions.isEmpty()) return 0;
  functions.addReader();
  functions.addWriter();
  program.stateFunctions = 2;
  return hashOfWeights(program);
}

}  // namespace ingot
