// Imports any bytes as a model. It may be refused, but what is accepted must be well-formed.
#include "tests/fuzz_import/import_trial.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/import/import.h"
#include "compiler/import/supported_ops.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace {

size_t largestAllocation = SIZE_MAX;

}  // namespace

namespace ingot::fuzz {

std::string mutateBytes(std::string_view bytes) {
  std::string mutated(bytes);
  mutated.resize(bytes.size() + 8);
  mutated.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(mutated.data()), bytes.size(), mutated.size()));
  return mutated;
}

int64_t awkwardInteger(Dice& dice) {
  if (dice.percent(85)) return dice.between(-3, 8);
  return dice.oneOf<int64_t>({64, 65, INT32_MAX, INT32_MIN, int64_t{1} << 32, int64_t{1} << 47,
                              int64_t{1} << 62, INT64_MAX, INT64_MIN});
}

std::string randomOp(std::string_view prefix, Dice& dice) {
  static const std::vector<std::string> kOps = supportedOps();
  const std::span fitting(std::ranges::lower_bound(kOps, prefix),
                          std::ranges::lower_bound(kOps, std::string(prefix) + '~'));
  return fitting.empty() ? "" : dice.oneOf(fitting);
}

}  // namespace ingot::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  ingot::fuzz::Dice dice(seed);
  const std::string mutated =
      ingot::fuzz::mutateModel({reinterpret_cast<const char*>(data), size}, dice);
  if (mutated.size() > room) return size;
  std::ranges::copy(mutated, data);
  return mutated.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ingot;
  const Bytes model(nullptr, data, size);
  // MLIR reads these itself, and its parser of the op crashes if the operands' types do not suit
  // it.
  if (model.text().starts_with("ML\xEFR") ||
      llvm::StringRef(model.text()).contains("linalg.elementwise"))
    return -1;
  const llvm::SaveAndRestore limit(largestAllocation, size_t{16} << 20);
  try {
    ir::verify(importModel({"fuzzed", model}, {}), "importing");
  } catch (const Error& error) {
    if (llvm::StringRef(error.what()).contains("internal error: ")) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it gets a clean error too.
  }
  return 0;
}

// A few bytes may rightly ask for gigabytes. ASan's own `new` would abort, or grant them.
void* operator new(size_t size) {
  if (void* memory = size <= largestAllocation ? std::malloc(size) : nullptr) return memory;
  throw std::bad_alloc();
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "alloc_dealloc_mismatch=0:detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32";
}
