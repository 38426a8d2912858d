// Changes one number of a TFLite file in place, which mostly leaves the FlatBuffer valid.
#include <cstring>

#include "tests/fuzz_import/import_trial.h"

namespace ingot::fuzz {

std::string mutateModel(std::string_view model, Dice& dice) {
  std::string bytes(model);
  if (bytes.size() < 16 || dice.percent(5)) return mutateBytes(bytes);
  const auto number =
      static_cast<int32_t>(dice.percent(60) ? dice.below(162) : awkwardInteger(dice));
  std::memcpy(&bytes[dice.between(2, std::ssize(bytes) / 4 - 1) * 4], &number, dice.oneOf({1, 4}));
  return bytes;
}

}  // namespace ingot::fuzz
