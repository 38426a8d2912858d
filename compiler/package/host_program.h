// Writes a planned function as the bytecode of module.fbs.
#pragma once

#include "compiler/codegen/launch.h"
#include "compiler/package/constant_pool.h"
#include "compiler/plan/memory.h"

namespace ingot {

std::unique_ptr<format::FunctionT> writeHostProgram(ir::FunctionOp function,
                                                    const format::SignatureT& signature,
                                                    const MemoryPlan& plan,
                                                    const Launches& launches,
                                                    ConstantPool& constants);

}  // namespace ingot
