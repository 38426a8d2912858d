// The program by which a device shows that its matrix units multiply as Ingot takes them to.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// Its initializer multiplies small whole numbers of each type, with the second operand stored both
/// ways, and fails unless the sums are exact. It is ready for fusion.
ir::Program matrixCheck(std::shared_ptr<mlir::MLIRContext> context, ArrayRef<ElementType> types);

}  // namespace ingot
