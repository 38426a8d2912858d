#include "tools/values/samples.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "format/error.h"
#include "tools/values/arguments.h"

namespace ingot::tools {
namespace {

namespace fs = std::filesystem;

/// Without hidden ones, such as those that macOS leaves beside each file.
std::set<fs::path> entriesOf(const fs::path& folder) {
  std::error_code error;
  std::set<fs::path> entries;
  for (const fs::path& path : fs::directory_iterator(folder, error))
    if (!path.filename().string().starts_with('.')) entries.insert(path);
  if (error) fail("cannot read the folder '{}': {}", folder.string(), error.message());
  return entries;
}

/// As --input takes them. None for an entry that is no sample.
std::vector<std::string> valuesIn(const fs::path& entry, const format::SignatureT& signature) {
  if (entry.extension() == ".npy" || entry.extension() == ".npz") return {"@" + entry.string()};
  std::vector<std::string> values;
  for (const fs::path& file : fs::is_directory(entry) ? entriesOf(entry) : std::set<fs::path>()) {
    const bool isNamed = std::ranges::any_of(
        signature.inputs, [&](const auto& port) { return port->name == file.stem(); });
    if (file.extension() == ".npy")
      values.push_back((isNamed ? file.stem().string() + "=@" : "@") + file.string());
  }
  return values;
}

}  // namespace

std::vector<std::vector<HostTensor>> readSamples(const std::string& folder,
                                                 const format::SignatureT& signature) {
  std::vector<std::vector<HostTensor>> samples;
  for (const fs::path& entry : entriesOf(folder)) {
    const std::vector<std::string> values = valuesIn(entry, signature);
    try {
      if (!values.empty()) samples.push_back(readInputs(signature, values));
    } catch (const Error& error) {
      fail("the sample '{}' cannot be used: {}", entry.string(), error.what());
    }
  }
  if (samples.empty())
    fail("'{}' has no samples: give it a .npy or .npz file for each call", folder);
  return samples;
}

}  // namespace ingot::tools
