#include "tools/values/text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "format/narrow_elements.h"
#include "format/signature.h"
#include "runtime/system.h"
#include "tools/values/element.h"

namespace ingot::tools {
namespace {

constexpr std::string_view kSeparators = " \t\r\n,[]";
/// Rows without a printed element still show, as IREE's do, but a shape can promise trillions.
constexpr size_t kMaxRows = 1 << 16;

/// Whether all of the text is one number that fits.
template <typename Value, typename... Base>
bool parseWhole(std::string_view text, Value& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size();
}

std::optional<uint64_t> parseInteger(const ValueType& type, std::string_view word) {
  if (type.element == ElementType::Bool && (word == "true" || word == "false"))
    return word == "true";
  const bool negative = word.starts_with('-');
  if (negative || word.starts_with('+')) word.remove_prefix(1);
  const bool hexadecimal = word.starts_with("0x") || word.starts_with("0X");
  uint64_t magnitude = 0;
  if (!parseWhole(word.substr(hexadecimal ? 2 : 0), magnitude, hexadecimal ? 16 : 10)) return {};

  const uint64_t half = uint64_t{1} << (bitWidth(type.element) - 1);
  if (negative && magnitude > (isSigned(type.element) || type.signless ? half : 0)) return {};
  if (!negative && magnitude > half - 1 + (isSigned(type.element) && !type.signless ? 0 : half))
    return {};
  return negative ? -magnitude : magnitude;
}

std::optional<uint64_t> parseFloat(ElementType type, const std::string& word) {
  char* end = nullptr;
  errno = 0;
  // Going through double would round twice.
  const double value =
      type == ElementType::F32 ? std::strtof(word.c_str(), &end) : std::strtod(word.c_str(), &end);
  if (end != word.c_str() + word.size() || (errno == ERANGE && std::isinf(value))) return {};
  return encodeFloat(type, value);
}

void parseElement(const ValueType& type, std::string_view word, std::byte* destination) {
  const size_t size = byteSize(type.element);
  if (isComplex(type.element)) {
    for (size_t i = 0; i < size; ++i)
      if (word.size() != 2 * size ||
          !parseWhole(word.substr(2 * i, 2), reinterpret_cast<uint8_t&>(destination[i]), 16))
        fail("a {} is written as its {} bytes in hexadecimal, and '{:.40}' is not; or use .npy",
             nameOf(type.element), size, word);
    return;
  }
  const std::optional<uint64_t> bits = isFloat(type.element)
                                           ? parseFloat(type.element, std::string(word))
                                           : parseInteger(type, word);
  if (!bits) fail("'{:.40}' is not a value of type {}", word, nameOf(type.element));
  std::memcpy(destination, &*bits, size);
}

std::string elementText(const HostTensor& tensor, size_t element) {
  if (isComplex(tensor.type)) {
    const size_t size = byteSize(tensor.type);
    const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.bytes.data()) + element * size;
    return fmt::format("{:02X}", fmt::join(bytes, bytes + size, ""));
  }
  if (!isFloat(tensor.type)) return preciseText(tensor, element);
  return fmt::format("{:G}", numberAt(tensor, element));
}

class Printer {
 public:
  Printer(const HostTensor& tensor, size_t budget) : tensor_(tensor), budget_(budget) {}

  void print(std::span<const int64_t> shape, std::string& text) {
    if (shape.size() > 1) {
      for (int64_t i = 0; i < shape[0]; ++i) {
        if (++rows_ > kMaxRows + next_ * kMaxRank) {
          text += "...";
          return;
        }
        text += '[';
        print(shape.subspan(1), text);
        text += ']';
      }
      return;
    }
    for (int64_t i = 0; i < (shape.empty() ? 1 : shape[0]); ++i) {
      if (next_ == budget_) {
        text += "...";
        return;
      }
      if (i > 0) text += ' ';
      text += elementText(tensor_, next_++);
    }
  }

 private:
  const HostTensor& tensor_;
  size_t budget_;
  size_t next_ = 0;
  size_t rows_ = 0;
};

}  // namespace

std::optional<ValueType> parseType(std::string_view text) {
  ValueType type;
  while (!text.empty() && text[0] >= '0' && text[0] <= '9') {
    const size_t cross = text.find('x');
    if (cross == text.npos || !parseWhole(text.substr(0, cross), type.shape.emplace_back()))
      return std::nullopt;
    if (type.shape.size() > kMaxRank) fail("a tensor may have at most {} dimensions", kMaxRank);
    text.remove_prefix(cross + 1);
  }
  const std::optional<ElementType> element =
      elementTypeNamed(text.substr(text.starts_with("si") ? 1 : 0));
  if (!element) return std::nullopt;
  type.element = *element;
  type.signless = text.starts_with('i') && isInteger(*element);
  return type;
}

HostTensor parseElements(const ValueType& type, std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t begin = 0; (begin = text.find_first_not_of(kSeparators, begin)) != text.npos;) {
    words.push_back(text.substr(begin, text.find_first_of(kSeparators, begin) - begin));
    begin += words.back().size();
  }
  const size_t size = byteSize(type.element);
  const size_t count = denseByteSize(type.element, type.shape) / size;
  if (words.size() > 1 && words.size() != count)
    fail("{} has {} element{}, but {} values are given", typeText(type.element, type.shape), count,
         count == 1 ? "" : "s", words.size());

  runtime::Memory memory(count * size);
  if (words.size() > 1) {
    for (size_t i = 0; i < count; ++i) parseElement(type, words[i], memory.data() + i * size);
  } else {
    std::vector<std::byte> fill(size);
    if (!words.empty()) parseElement(type, words[0], fill.data());
    for (size_t i = 0; i < count; ++i) std::ranges::copy(fill, memory.data() + i * size);
  }
  return {type.element, type.shape, normalizeElements(type.element, std::move(memory).freeze())};
}

std::string tensorText(const HostTensor& tensor, size_t budget) {
  std::string text = typeText(tensor.type, tensor.shape) + "=";
  Printer(tensor, budget).print(tensor.shape, text);
  return text;
}

std::string preciseText(const HostTensor& tensor, size_t element) {
  const ElementType type = realType(tensor.type);
  const auto part = [&](size_t index) {
    if (type == ElementType::F64) return fmt::to_string(numberAt(tensor, index));
    if (isFloat(type)) return fmt::to_string(static_cast<float>(numberAt(tensor, index)));
    const uint64_t value = integerAt(tensor, index);
    return isSigned(type) ? fmt::to_string(static_cast<int64_t>(value)) : fmt::to_string(value);
  };
  if (!isComplex(tensor.type)) return part(element);
  return fmt::format("{} + {}i", part(2 * element), part(2 * element + 1));
}

}  // namespace ingot::tools
