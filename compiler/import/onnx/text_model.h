// Converts an ONNX model that is saved as text to the usual binary form.
#pragma once

#include "compiler/import/source.h"

namespace ingot::onnx {

Bytes binaryFromTextProto(const Source& source);
Bytes binaryFromJson(const Source& source);

}  // namespace ingot::onnx
