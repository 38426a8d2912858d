// The program by which a device shows that its matrix units multiply as Ingot takes them to.
#pragma once

#include "compiler/ir/program.h"

namespace ingot {

/// Its initializer multiplies small whole numbers of each type, with the second operand stored both
/// ways, and fails unless the sums are exact. With `attends` it also has attention pick rows of
/// each float type, for units that this gives operands of other layouts. It is ready for fusion.
ir::Program matrixCheck(std::shared_ptr<mlir::MLIRContext> context, ArrayRef<ElementType> types,
                        bool attends);

}  // namespace ingot
