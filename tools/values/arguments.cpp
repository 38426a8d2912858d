#include "tools/values/arguments.h"

#include <algorithm>
#include <climits>

#include "format/signature.h"
#include "runtime/input_files.h"
#include "tools/values/value_reader.h"

namespace ingot::tools {
namespace {

using Ports = std::span<const std::unique_ptr<format::PortT>>;

/// One flag's value, or one array of the .npz archive that it names.
struct Argument {
  /// All that follows the flag, for messages.
  std::string_view whole;
  /// Without `NAME=`.
  std::string_view value;
  /// Absent for one that goes to the first free port.
  std::optional<size_t> port;
  const NpzArray* array = nullptr;
};

template <typename Read>
void withContext(std::string_view flag, std::string_view text, Read read) {
  try {
    read();
  } catch (const Error& error) {
    fail("{}={:.80}{}: {}", flag, text, text.size() > 80 ? "..." : "", error.what());
  }
}

std::optional<size_t> portNamedBy(Ports ports, std::string_view text) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string& name = ports[i]->name;
    if (!name.empty() && text.starts_with(name + "=") && !parseType(name)) return i;
  }
  return std::nullopt;
}

/// For one of an archive's several arrays. Those that NumPy has named itself go in order, as do all
/// when no port has a name.
std::optional<size_t> portNamedBy(Ports ports, const NpzArray& array, bool isAlone) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i]->name == array.name) return i;
    if (!ports[i]->name.empty()) names.push_back(ports[i]->name);
  }
  if (!isAlone && !names.empty() && !array.name.starts_with("arr_"))
    fail("the .npz archive has an array '{}', but the function's names are: {}", array.name,
         fmt::join(names, ", "));
  return std::nullopt;
}

void addArguments(std::string_view text, Ports ports, ValueReader& reader,
                  std::vector<Argument>& arguments) {
  if (const std::optional<size_t> port = portNamedBy(ports, text))
    return arguments.push_back({text, text.substr(ports[*port]->name.size() + 1), port});
  const std::span<const NpzArray> arrays = reader.arraysIn(text);
  if (arrays.empty()) arguments.push_back({text, text});
  for (const NpzArray& array : arrays)
    arguments.push_back({text, text, portNamedBy(ports, array, arrays.size() == 1), &array});
}

/// As many values as are given. If that is one for each port, they are in the ports' order.
std::vector<std::optional<HostTensor>> readValues(std::string_view flag, Ports ports,
                                                  std::span<const std::string> texts) {
  ValueReader reader;
  std::vector<Argument> arguments;
  for (const std::string& text : texts)
    withContext(flag, trimmed(text),
                [&] { addArguments(trimmed(text), ports, reader, arguments); });
  std::vector<bool> claimed(ports.size());
  for (const Argument& each : arguments) {
    if (each.port && claimed[*each.port])
      fail("{}: '{}' is given twice", flag, ports[*each.port]->name);
    if (each.port) claimed[*each.port] = true;
  }

  std::vector<std::optional<HostTensor>> values(ports.size());
  size_t given = 0;
  size_t free = 0;
  for (const Argument& each : arguments) {
    withContext(flag, each.whole, [&] {
      do {
        while (free < ports.size() && claimed[free]) ++free;
        const size_t index = each.port ? *each.port : free++;
        const format::PortT* port = index < ports.size() ? ports[index].get() : nullptr;
        std::optional<HostTensor> value =
            each.array ? ValueReader::read(*each.array, port) : reader.read(each.value, port);
        if (port) values[index] = std::move(value);
        ++given;
      } while (!each.port && reader.continues(each.value));
    });
  }
  reader.checkLeftovers();
  values.resize(given);
  return values;
}

}  // namespace

void noteValueFiles(std::span<const std::string> texts) {
  for (const std::string& text : texts)
    for (size_t mark = 0; (mark = text.find_first_of("@+*", mark)) != text.npos;)
      runtime::noteInputFile(trimmed(std::string_view(text).substr(++mark, PATH_MAX)));
}

std::vector<HostTensor> readInputs(const format::SignatureT& signature,
                                   std::span<const std::string> texts) {
  std::vector<std::optional<HostTensor>> values = readValues("--input", signature.inputs, texts);
  checkInputCount(signature, values.size());
  std::vector<HostTensor> inputs;
  for (std::optional<HostTensor>& value : values) {
    const format::PortT& port = *signature.inputs[inputs.size()];
    if (!value && !port.shape.empty())
      fail("{} needs a tensor", inputText(signature, inputs.size()));
    inputs.push_back(value ? *std::move(value) : parseElements({port.type}, ""));
  }
  checkInputs(signature, inputs);
  return inputs;
}

std::vector<std::optional<HostTensor>> readExpected(const format::SignatureT& signature,
                                                    std::span<const std::string> texts) {
  return readValues("--expected_output", Ports(signature.results).first(declaredResults(signature)),
                    texts);
}

}  // namespace ingot::tools
