// A tensor of strings holds i64 ids: their positions among the strings of the model. A caller
// numbers any others from there on. So strings can be moved, compared and looked up, but not made.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "compiler/import/onnx/node.h"

namespace ingot::onnx {

/// In TensorProto.DataType.
inline constexpr int64_t kStringType = 8;

class Vocabulary {
 public:
  int64_t idOf(const std::string& text) {
    return ids_.try_emplace(text, static_cast<int64_t>(ids_.size())).first->second;
  }
  auto texts() const { return llvm::make_first_range(ids_); }

 private:
  llvm::MapVector<std::string, int64_t, std::map<std::string, unsigned>> ids_;
};

std::vector<int64_t> idsOf(const Node& node, ArrayRef<std::string> texts);
Value asStrings(Tensor ids);

/// Builds a node with `build`, and marks the results that hold strings. Fails for an op that would
/// compute with ids.
Values trackingStrings(Node& node, Values (*build)(Node&));

}  // namespace ingot::onnx
