// A loop on the host whose trips are known when it starts.
#pragma once

#include "compiler/builder/builder.h"

namespace ingot {

/// Runs `body` for each step in [0, count), with the values that the last step gave. The host
/// counts by itself, so it queues all steps without waiting for any.
Tensors countedLoop(Builder& builder, const Dim& count, ArrayRef<Tensor> inits,
                    function_ref<Tensors(const Dim&, ArrayRef<Tensor>)> body);

}  // namespace ingot
