// The text of a schedule, such as `tile=6,2,8 columns=1 sliding`: the fields that are not at their
// defaults, each with its numbers. A schedule lists its fields once, for both printing and parsing.
#pragma once

#include <map>
#include <optional>
#include <string>

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace ingot::codegen {

/// A name for one or more members of a schedule.
struct Field {
  using Numbers = llvm::SmallVector<int64_t, 4>;

  Field(std::string_view name, bool& flag);
  Field(std::string_view name, std::initializer_list<int64_t*> numbers);
  Field(std::string_view name, std::optional<unsigned>& number);
  Field(std::string_view name, llvm::SmallVector<unsigned>& list);
  /// Keys and values take turns.
  Field(std::string_view name, std::map<unsigned, int64_t>& pairs);

  std::string_view name;
  Numbers value;
  /// Fails for the wrong count.
  std::function<void(const Numbers&)> assign;
};

std::string printFields(llvm::ArrayRef<Field> fields, llvm::ArrayRef<Field> defaults);
/// Fails for a name that is unknown, or a number that is not from 0 to 2^31.
void parseFields(std::string_view text, llvm::ArrayRef<Field> fields);

}  // namespace ingot::codegen
