// Writes a kernel as its schedule says.
#pragma once

#include "compiler/codegen/gpu/body_emitter.h"
#include "compiler/codegen/gpu/schedule.h"

namespace ingot::gpu {

/// Each writes the work of the workgroup with the number `task`.
void emitUntiled(BodyEmitter& body, const Schedule& schedule, Value task);
void emitTile(BodyEmitter& body, const TiledForm& form, const Tile& tile, Value task);
void emitAttention(BodyEmitter& body, const TiledForm& form, const Tile& tile, Value task);

}  // namespace ingot::gpu
