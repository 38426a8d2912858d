// A module file that has been loaded and verified. It never changes, so threads may share it.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "format/bytes.h"
#include "format/module_generated.h"

namespace ingot::runtime {

class Module {
 public:
  /// Checks everything but the constants' bytes. `name` is for messages. A file that is not
  /// aligned to kBufferAlignment is copied.
  static std::shared_ptr<const Module> load(Bytes file, std::string name);

  /// Whether `file` starts as a module of Ingot's or IREE's does, and so is no source model.
  static bool isCompiled(const Bytes& file);

  const std::string& name() const { return name_; }
  const format::ModuleT& metadata() const { return metadata_; }
  const Bytes& file() const { return file_; }
  size_t functionCount() const { return metadata_.signatures.size(); }
  const format::SignatureT& signature(size_t function) const;

  /// The tensors of an instance's state.
  std::span<const std::unique_ptr<format::PortT>> state() const {
    if (metadata_.state_signatures.empty()) return {};
    return metadata_.state_signatures[1]->inputs;
  }

  /// The bytes of a constant that is not a parameter. The first request checks their checksum.
  Bytes constant(size_t index) const;

 private:
  Module() = default;

  std::string name_;
  format::ModuleT metadata_;
  Bytes file_;
  Bytes data_;
  mutable std::vector<std::atomic<bool>> checked_;
};

}  // namespace ingot::runtime
