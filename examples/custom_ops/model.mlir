// A function with no body is a custom op. A dynamic size of its result is that of its first operand.
func.func private @soft_threshold(tensor<?xf32>, tensor<f32>) -> tensor<?xf32>

func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %threshold = arith.constant dense<0.5> : tensor<f32>
  %y = call @soft_threshold(%x, %threshold) : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
  %squares = arith.mulf %y, %y : tensor<?xf32>
  return %squares : tensor<?xf32>
}
