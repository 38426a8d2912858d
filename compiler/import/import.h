// Reads a model of any supported format into the dialect.
#pragma once

#include "compiler/builder/builder.h"
#include "compiler/import/source.h"

namespace ingot {

/// Tells the format by the content.
ir::Program importModel(const Source& source, const ImportOptions& options);

// The front ends. Each honours `options.dims`, and fails for a name that the model lacks.
void importOnnx(const Source& source, const ImportOptions& options, Builder& builder);
void importTflite(const Source& source, const ImportOptions& options, Builder& builder);
void importMlir(const Source& source, const ImportOptions& options, Builder& builder);

}  // namespace ingot
