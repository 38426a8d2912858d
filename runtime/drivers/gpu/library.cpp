#include "runtime/drivers/gpu/library.h"

#include <cstdlib>

#include <dlfcn.h>

#include "format/error.h"

namespace ingot::runtime::gpu {

Library::Library(const char* variable, const std::vector<std::string>& names,
                 std::string_view advice) {
  const auto open = [&](const char* name) {
    name_ = name;
    return handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  };
  if (const char* chosen = environmentVariable(variable)) {
    if (!open(chosen)) fail("cannot load {}: {}", variable, dlerror());
    return;
  }
  for (const std::string& name : names)
    if (open(name.c_str())) return;
  if (names.empty()) fail("{}", advice);
  fail("cannot load {}; {}", names[0], advice);
}

bool Library::has(const char* function) const { return dlsym(handle_, function) != nullptr; }

void Library::loadNeighbour(const std::string& name) const {
  if (const size_t slash = name_.rfind('/'); slash != std::string::npos)
    dlopen((name_.substr(0, slash + 1) + name).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) fail("{} has no function {}; it is too old, or another library", name_, name);
  return address;
}

std::vector<std::filesystem::path> pythonPackageFolders() {
  namespace fs = std::filesystem;
  std::vector<fs::path> folders;
  if (Dl_info self; dladdr(reinterpret_cast<void*>(pythonPackageFolders), &self) != 0)
    for (fs::path folder = self.dli_fname; folder.has_relative_path();
         folder = folder.parent_path())
      if (folder.filename() == "site-packages" || folder.filename() == "dist-packages")
        folders.push_back(folder);
  std::error_code ignored;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    if (const char* root = environmentVariable(variable))
      for (const fs::path& folder : fs::directory_iterator(fs::path(root) / "lib", ignored))
        if (folder.filename().string().starts_with("python3"))
          folders.push_back(folder / "site-packages");
  return folders;
}

const char* environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? value : nullptr;
}

}  // namespace ingot::runtime::gpu
