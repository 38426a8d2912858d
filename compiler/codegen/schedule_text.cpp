#include "compiler/codegen/schedule_text.h"

#include "format/error.h"

namespace ingot::codegen {
namespace {

void expectCount(bool isRight, std::string_view name) {
  if (!isRight) fail("`{}` of a schedule has the wrong count of numbers", name);
}

}  // namespace

Field::Field(std::string_view name, bool& flag) : name(name) {
  if (!flag) value = {0};
  assign = [name, &flag](const Numbers& given) {
    expectCount(given.empty(), name);
    flag = true;
  };
}

Field::Field(std::string_view name, std::initializer_list<int64_t*> numbers) : name(name) {
  for (const int64_t* number : numbers) value.push_back(*number);
  assign = [name, targets = std::vector(numbers)](const Numbers& given) {
    expectCount(given.size() == targets.size(), name);
    for (auto [target, number] : llvm::zip(targets, given)) *target = number;
  };
}

Field::Field(std::string_view name, std::optional<unsigned>& number) : name(name) {
  if (number) value = {*number};
  assign = [name, &number](const Numbers& given) {
    expectCount(given.size() == 1, name);
    number = given[0];
  };
}

Field::Field(std::string_view name, llvm::SmallVector<unsigned>& list)
    : name(name), value(list.begin(), list.end()) {
  assign = [&list](const Numbers& given) { list.assign(given.begin(), given.end()); };
}

Field::Field(std::string_view name, std::map<unsigned, int64_t>& pairs) : name(name) {
  for (const auto [key, number] : pairs) value.append({key, number});
  assign = [name, &pairs](const Numbers& given) {
    expectCount(given.size() % 2 == 0, name);
    for (size_t i = 0; i < given.size(); i += 2) pairs[given[i]] = given[i + 1];
  };
}

std::string printFields(llvm::ArrayRef<Field> fields, llvm::ArrayRef<Field> defaults) {
  std::vector<std::string> words;
  for (auto [field, usual] : llvm::zip(fields, defaults))
    if (field.value != usual.value)
      words.push_back(fmt::format("{}{}{}", field.name, field.value.empty() ? "" : "=",
                                  fmt::join(field.value, ",")));
  return words.empty() ? "plain" : llvm::join(words, " ");
}

void parseFields(std::string_view text, llvm::ArrayRef<Field> fields) {
  for (const llvm::StringRef word : llvm::split(text, ' ')) {
    if (word.empty() || word == "plain") continue;
    const auto [name, list] = word.split('=');
    const Field* field = std::ranges::find(fields, std::string_view(name), &Field::name);
    if (field == fields.end()) fail("a schedule has no field `{}`", name.str());
    Field::Numbers numbers;
    llvm::SmallVector<llvm::StringRef> items;
    if (!list.empty()) list.split(items, ',');
    for (const llvm::StringRef item : items) {
      int32_t number = 0;
      if (item.getAsInteger(10, number) || number < 0)
        fail("`{}` of a schedule is not a whole number from 0 up", item.str());
      numbers.push_back(number);
    }
    field->assign(numbers);
  }
}

}  // namespace ingot::codegen
