#include "compiler/builder/counted_loop.h"

#include "compiler/builder/elementwise.h"

namespace ingot {

Tensors countedLoop(Builder& builder, const Dim& count, ArrayRef<Tensor> inits,
                    function_ref<Tensors(const Dim&, ArrayRef<Tensor>)> body) {
  if (count == 0) return Tensors(inits);
  if (count == 1) return body(0, inits);
  // The host keeps the sizes of carried tensors, so the step is a size of one with no elements.
  auto counter = [&](const Dim& step) { return builder.empty({step, 0}, ElementType::Bool); };
  auto stepOf = [](ArrayRef<Tensor> values) { return values.back().dim(0); };
  Tensors values(inits);
  values.push_back(counter(0));
  values = builder.whileLoop(
      values,
      [&](ArrayRef<Tensor> now) {
        return cast(builder.fromDim(max(count - stepOf(now), 0)), ElementType::Bool);
      },
      [&](ArrayRef<Tensor> now) {
        Tensors next = body(stepOf(now), now.drop_back());
        next.push_back(counter(stepOf(now) + 1));
        return next;
      },
      {{inits.size(), 0}});
  values.pop_back();
  return values;
}

}  // namespace ingot
