// The block formats of GGUF files, apart from those that need a large codebook.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// The f32 elements in the bytes `data`, as integer codes with scales, so that a matmul keeps them
/// that small. `format` is such as `q4_k`.
Tensor decodeGgufBlocks(Tensor data, std::string_view format, ArrayRef<Dim> shape);

}  // namespace ingot
