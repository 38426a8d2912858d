// A vendor's shared library, loaded when a device is first opened.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::runtime::gpu {

/// It is never unloaded, because such libraries leave threads and exit handlers behind.
class Library {
 public:
  /// Loads the file that the environment's `variable` names, or else the first of `names` that the
  /// system finds. If there is none, the error ends with `advice`.
  Library(const char* variable, const std::vector<std::string>& names, std::string_view advice);

  /// Fails if the library has no such function.
  template <typename Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

  bool has(const char* function) const;

  /// Loads another library from the same folder, if this one was named by a path and it is there.
  void loadNeighbour(const std::string& name) const;

 private:
  void* symbol(const char* name) const;

  std::string name_;
  void* handle_ = nullptr;
};

/// The folder of Python packages that this code is in, if it is, and that of the active
/// environment.
std::vector<std::filesystem::path> pythonPackageFolders();

/// Null if the variable is not set, or is empty.
const char* environmentVariable(const char* name);

}  // namespace ingot::runtime::gpu
