// Named weights that the user supplies in files, apart from the module.
#pragma once

#include <map>
#include <string>

#include "runtime/parameters/parameter_file.h"

namespace ingot::runtime {

class Parameters {
 public:
  /// Adds a safetensors, GGUF or IRPA file, or the index of safetensors shards, recognised by
  /// content. `path` is for messages, and for finding shards.
  void add(const std::string& scope, const Bytes& file, const std::string& path);
  /// The same for a file on disk, which is held open.
  void addFile(const std::string& scope, const std::string& path);

  /// Fails if the parameter is missing, if two files give it different values, or if its size, type
  /// or shape is not the model's. Later writes to its file do not reach the bytes.
  Bytes find(const format::ConstantT& parameter) const;
  /// The same without a copy, for bytes that are used only briefly.
  Bytes findMapped(const format::ConstantT& parameter) const;

  /// Fails for a file that holds none of a model's parameters, and so would have no effect.
  void refuseUnusedFiles(std::span<const format::ConstantT> parameters) const;
  void refuseUnusedFiles(const format::ModuleT& module) const;

 private:
  struct File {
    std::string scope, path;
    std::multimap<std::string, ParameterEntry> entries;
  };

  Bytes lookUp(const format::ConstantT& parameter, bool copies) const;

  std::vector<File> files_;
};

}  // namespace ingot::runtime
