#include "compiler/import/supported_ops.h"

#include "compiler/import/mlir/front_end.h"
#include "compiler/import/onnx/node.h"
#include "compiler/import/tflite/op_table.h"

namespace ingot {

std::vector<std::string> supportedOps() {
  std::vector<std::string> names = mlir_import::supportedMlirOps();
  for (const std::string& name : supportedOnnxOps()) names.push_back("onnx." + name);
  for (const std::string& name : supportedTfliteOps()) names.push_back("tflite." + name);
  llvm::sort(names);
  return names;
}

}  // namespace ingot
