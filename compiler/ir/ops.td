// The one dialect that every front end lowers to. Tensor ops work on whole values. Scalar ops
// live in the bodies of tensor ops, and reach tensors through `load` and `store`.
// Sizes and indices are Dims (dim.h). Indices are in range by construction.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def IngotDialect : Dialect {
  let name = "ingot";
  let cppNamespace = "::ingot::ir";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

class IngotType<string name, string word> : TypeDef<IngotDialect, name> {
  let mnemonic = word;
  let hasCustomAssemblyFormat = 1;
}
class IngotAttr<string name, string word, string held> : AttrDef<IngotDialect, name> {
  let mnemonic = word;
  let hasCustomAssemblyFormat = 1;
  let returnType = held;
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::ingot::ir::" # name # "Attr::get($_builder.getContext(), $0)";
}
class IngotOp<string word, list<Trait> traits = []> : Op<IngotDialect, word, traits>;

// Held in a container of its own, because Dims have destructors to run.
def DimList : AttrOrTypeParameter<"::ingot::Shape", "dims"> {
  let cppAccessorType = "::llvm::ArrayRef<::ingot::Dim>";
}

def Tensor : IngotType<"Tensor", "tensor"> {
  let parameters = (ins "::ingot::ElementType":$element, DimList:$shape);
  let skipDefaultBuilders = 1;
  let builders = [TypeBuilder<(ins "ElementType":$element, "ArrayRef<Dim>":$shape),
                              "return Base::get($_ctxt, element, Shape(shape));">];
}
def Scalar : IngotType<"Scalar", "scalar"> {
  let parameters = (ins "::ingot::ElementType":$element);
}

def Dims : IngotAttr<"Dims", "dims", "::llvm::ArrayRef<::ingot::Dim>"> {
  let parameters = (ins DimList:$value);
  let skipDefaultBuilders = 1;
  let builders = [AttrBuilder<(ins "ArrayRef<Dim>":$value), "return Base::get($_ctxt, Shape(value));">];
}
def Dim : IngotAttr<"Dim", "dim", "::ingot::Dim"> {
  let parameters = (ins "::ingot::Dim":$value);
}
def Buffer : IngotAttr<"Buffer", "buffer", "::ingot::Bytes"> {
  let parameters = (ins "::ingot::ir::BufferKey":$key);
  let convertFromStorage = "$_self.getKey().bytes";
  let constBuilderCall = "::ingot::ir::BufferAttr::get($_builder.getContext(), BufferKey{$0})";
}
def PrimitiveKind : IngotAttr<"Primitive", "primitive", "::ingot::Primitive"> {
  let parameters = (ins "::ingot::Primitive":$value);
}

class IngotEnum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::ingot::ir";
}
def MapRole : IngotEnum<"MapRole", "why a map exists", [
  I32EnumAttrCase<"Model", 0>,    // The model computes it.
  I32EnumAttrCase<"Packing", 1>,  // It puts its elements in a better order, and so must be stored.
  I32EnumAttrCase<"Operand", 2>   // It prepares an operand that several contractions may share.
]>;
def ZeroedRows : IngotEnum<"ZeroedRows", "the rows of a softmax that are zeros and not NaNs", [
  I32EnumAttrCase<"None", 0>,
  I32EnumAttrCase<"Masked", 1>,   // Those whose scores are all minus infinity.
  I32EnumAttrCase<"All", 2>
]>;

// ---- Structure

def FunctionOp : IngotOp<"function", [IsolatedFromAbove]> {
  let summary = "An entry point. Each dimension of an argument is a constant or one symbol.";
  let regions = (region SizedRegion<1>:$body);
}

def YieldOp : IngotOp<"yield", [Terminator]> {
  let summary = "Ends every region.";
  let arguments = (ins Variadic<AnyType>:$values);
}

def IfOp : IngotOp<"if"> {
  let summary = "Chooses a region: on the host with a rank-0 tensor, or in a body with scalars.";
  let description = "Where the branches' sizes differ, the result has a new symbol.";
  let arguments = (ins AnyType:$condition);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
}

def WhileOp : IngotOp<"while"> {
  let summary = "Repeats `body` while `condition` yields true, on the host or in a body.";
  let description = [{
    Both regions take the carried values, whose types are the results'. A size that changes is a
    new symbol, which holds the current size, and after the loop the last one.
  }];
  let arguments = (ins Variadic<AnyType>:$inits);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$body);
}

// ---- Sizes and state, on the host

def MeasureOp : IngotOp<"measure"> {
  let summary = "Gives `symbols` the elements of an i64 tensor. The host waits for them.";
  let arguments = (ins Tensor:$source, Dims:$symbols);
}

def DefineOp : IngotOp<"define"> {
  let summary = "Gives a symbol a value. With `broadcastOf`, it is the broadcast of those two sizes.";
  let arguments = (ins Dim:$symbol, Dim:$value, OptionalAttr<Dims>:$broadcastOf);
}

def RequireOp : IngotOp<"require"> {
  let summary = "Fails the call unless `condition` >= 0. Each `{}` stands for one of `values`.";
  let arguments = (ins Dim:$condition, StrAttr:$message, Dims:$values);
}

def GetGlobalOp : IngotOp<"get_global"> {
  let summary = "Reads a global. Each dynamic dimension of the result is a new symbol.";
  let arguments = (ins UI32Attr:$index);
  let results = (outs Tensor:$result);
}

def SetGlobalOp : IngotOp<"set_global"> {
  let arguments = (ins Tensor:$value, UI32Attr:$index);
}

// ---- Tensors

def ConstantOp : IngotOp<"constant"> {
  let summary = "Dense data, whatever form the source had it in. It may be unaligned.";
  let arguments = (ins Buffer:$bytes);
  let results = (outs Tensor:$result);
}

def ParameterOp : IngotOp<"parameter"> {
  let summary = "A constant that the user supplies by name when the module is loaded.";
  let arguments = (ins StrAttr:$scope, StrAttr:$key);
  let results = (outs Tensor:$result);
}

def EmptyOp : IngotOp<"empty"> {
  let summary = "Room for a `nest` to write to. No element is read before it is written.";
  let results = (outs Tensor:$result);
}

def OpaqueOp : IngotOp<"opaque"> {
  let summary = "Its operand, hidden from folding and fusion.";
  let arguments = (ins Tensor:$source);
  let results = (outs Tensor:$result);
}

def ViewOp : IngotOp<"view"> {
  let summary = "Every transpose, reshape, slice, broadcast, pad and window.";
  let description = [{
    result[axes] = source[indices] where all guards are >= 0. Elsewhere it has the bits `fill`, and
    the indices mean nothing. A complex fill is zero.
  }];
  let arguments = (ins Tensor:$source, Dims:$indices, Dims:$guards, UI64Attr:$fill);
  let results = (outs Tensor:$result);
}

def ConcatOp : IngotOp<"concat"> {
  let summary = "An op of its own, so that each piece can be computed straight into its place.";
  let arguments = (ins Variadic<Tensor>:$pieces, UI32Attr:$axis);
  let results = (outs Tensor:$result);
}

def MapOp : IngotOp<"map"> {
  let summary = "Elementwise ops, gathers and reductions: results[axes] = what the body yields.";
  let arguments = (ins DefaultValuedAttr<MapRole, "::ingot::ir::MapRole::Model">:$role);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
}

def NestOp : IngotOp<"nest"> {
  let summary = "The general loop nest. After fusion it is every kernel.";
  let description = [{
    The body's arguments are the results, which start as copies of `inits`. It runs once for each
    point of `domain`, in any order, so no point may touch an element that another writes.

    With `storesOnce` it stores each element of its one result once and loads none, so that an
    epilogue can be applied to each store.
  }];
  let arguments = (ins Variadic<Tensor>:$inits, Dims:$domain, UnitAttr:$storesOnce);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
}

// ---- Structured ops. They say what is computed, so that each target can choose how.

def ContractOp : IngotOp<"contract"> {
  let summary = "Every matmul and convolution. In a kernel it is the loops around an `accumulate`.";
  let description = [{
    result[axes] = the sum of lhs[lhsIndices] * rhs[rhsIndices] over `reduction`, in any order. The
    reduction's axes are numbered after the result's. All three have one type: f32, f64 or integer.
  }];
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, Dims:$lhsIndices, Dims:$rhsIndices,
                       Dims:$reduction);
  let results = (outs Tensor:$result);
}

def AttentionOp : IngotOp<"attention"> {
  let summary = "softmax(score(query @ transpose(key))) @ value, in f32 or f64.";
  let description = [{
    The operands are [batch..., queries, depth], [batch..., keys, depth] and [batch..., keys,
    features]. Heads that share keys read them through a view. `score` turns a product into a score,
    and has the axes [batch..., queries, keys].

    A key is masked where one of `guards` is negative. Its score is minus infinity, and its value
    may be left out, where a weight of zero would make a NaN of an infinity.

    `weightType` is set for a model that attends in 16 bits. The weights may be rounded to it.
  }];
  let arguments = (ins Tensor:$query, Tensor:$key, Tensor:$value, Dims:$guards,
                       ZeroedRows:$zeroedRows, OptionalAttr<TypeAttrOf<Scalar>>:$weightType);
  let results = (outs Tensor:$result);
  let regions = (region SizedRegion<1>:$score);
}

def PagedAttentionOp : IngotOp<"paged_attention"> {
  let summary = "Causal attention of several texts, whose keys and values lie in shared pages.";
  let description = [{
    `query` is [texts, heads, group, queries, depth] in f32. `keys` are [pages, heads, depth, slots]
    and `values` [pages, heads, slots, features], in any type that f32 holds. If there are `scales`,
    they are those of the keys and of the values, as [pages, heads, slots].

    Position p of a text is slot p % slots of the page table[text, p / slots]. The queries are the
    last of the text's `lengths` positions. Each sees its own and the earlier ones, but with a
    `window` no more than so many. `score` turns a product into a score, and has no axes.

    The call fails if a length is less than the queries or beyond the table, or a page is missing.
    Nothing beyond a text's length is used, in the table or in a page.
  }];
  let arguments = (ins Tensor:$query, Tensor:$keys, Tensor:$values, Tensor:$table, Tensor:$lengths,
                       Variadic<Tensor>:$scales, UI32Attr:$window);
  let results = (outs Tensor:$result);
  let regions = (region SizedRegion<1>:$score);
}

def SortOp : IngotOp<"sort"> {
  let summary = "The i64 indices along `axis` that put tensors of one shape in order. It is stable.";
  let description = [{
    `precedes` takes an element of each input, twice over, and yields whether the first ones go
    strictly before the second.
  }];
  let arguments = (ins Variadic<Tensor>:$inputs, UI32Attr:$axis);
  let results = (outs Tensor:$result);
  let regions = (region SizedRegion<1>:$precedes);
}

def TopKOp : IngotOp<"top_k"> {
  let summary = "The i64 indices along `axis` of the smallest or the largest elements, in order.";
  let description = "NaN is the largest. Among equals the lower index goes first.";
  let arguments = (ins Tensor:$input, UI32Attr:$axis, UnitAttr:$largest);
  let results = (outs Tensor:$result);
}

def ScanOp : IngotOp<"scan"> {
  let summary = "Element i along `axis` combines elements 0 to i, or with `reverse` the last to i.";
  let description = "`combiner` takes the values so far, and then the next element of each input.";
  let arguments = (ins Variadic<Tensor>:$inputs, UI32Attr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$combiner);
}

def ScatterOp : IngotOp<"scatter"> {
  let summary = "`targets`, which have one shape, with updates at positions that are data.";
  let description = [{
    At each point of `domain`, `update` yields whether to write, an i64 coordinate for each of
    `limits`, and a value for each target. The call fails if a coordinate that is written to is not
    in [0, limit). `indices` are written in the domain's axes, followed by an axis for each
    coordinate. `combiner` takes the old elements and the values, and yields the new elements.

    Points that differ in the first `parallelAxes` write different elements. The others go in order.
  }];
  let arguments = (ins Variadic<Tensor>:$targets, Dims:$domain, UI32Attr:$parallelAxes,
                       Dims:$limits, Dims:$indices);
  let results = (outs Variadic<Tensor>:$results);
  let regions = (region SizedRegion<1>:$update, SizedRegion<1>:$combiner);
}

def FftOp : IngotOp<"fft"> {
  let summary = "The discrete Fourier transform along the last axis. The inverse is not scaled.";
  let arguments = (ins Tensor:$input, UnitAttr:$inverse);
  let results = (outs Tensor:$result);
}

def CallOp : IngotOp<"call"> {
  let summary = "A custom op: the function that the user has registered under `name`.";
  let description = [{
    It gets `config` as it is. Unless it `hasEffects`, it is left out where no result is used.
  }];
  let arguments = (ins Variadic<Tensor>:$inputs, StrAttr:$name, StrAttr:$config,
                       UnitAttr:$hasEffects);
  let results = (outs Variadic<Tensor>:$results);
}

// ---- Scalars

def LiteralOp : IngotOp<"literal"> {
  let summary = "The low bits of `bits`, as many as the type has. Never complex.";
  let arguments = (ins UI64Attr:$bits);
  let results = (outs Scalar:$result);
}

def ApplyOp : IngotOp<"apply"> {
  let summary = "One of the operations of primitive.h.";
  let arguments = (ins PrimitiveKind:$primitive, Variadic<Scalar>:$inputs);
  let results = (outs Scalar:$result);
}

def IndexOp : IngotOp<"index"> {
  let summary = "A Dim as an i64.";
  let arguments = (ins Dim:$value);
  let results = (outs Scalar:$result);
}

def LetOp : IngotOp<"let"> {
  let summary = "Makes an i64 usable as an index. The call fails unless it is in [0, extent).";
  let description = "With a `fault` it tests the compiler's own work, and that is the message.";
  let arguments = (ins Scalar:$value, Dim:$variable, OptionalAttr<StrAttr>:$fault);
}

def LoadOp : IngotOp<"load"> {
  let summary = "An element. `guards` and `fill` are as in `view`, and come from fusing one.";
  let description = [{
    With a `count` of 2 or 4, it is an i32 of that many neighbouring elements, the first in its low
    bits. The guards decide for all of them.
  }];
  let arguments = (ins Tensor:$source, Dims:$indices, Dims:$guards, UI64Attr:$fill,
                       DefaultValuedAttr<UI32Attr, "1">:$count);
  let results = (outs Scalar:$result);
}

def StoreOp : IngotOp<"store"> {
  let summary = "Writes an element of one of the enclosing nest's results, or of a `scratch`.";
  let arguments = (ins Scalar:$value, Tensor:$target, Dims:$indices);
}

def LoopOp : IngotOp<"loop"> {
  let summary = "Runs the body for `variable` = 0, 1, ... up to its extent, carrying scalars.";
  let description = [{
    A plain sum or product of floats may be reassociated.

    A `parallel` loop carries nothing, and its trips may run in any order. A nest of them is one
    stage of a kernel with `scratch`, which loads nothing that it stores.
  }];
  let arguments = (ins Variadic<Scalar>:$inits, Dim:$variable, UnitAttr:$parallel);
  let results = (outs Variadic<Scalar>:$results);
  let regions = (region SizedRegion<1>:$body);
}

// ---- What the optimizer leaves of structured ops, for fusion and the code generators

def ScratchOp : IngotOp<"scratch"> {
  let summary = "A tensor of one point of a nest, through which its stages hand on rows.";
  let results = (outs Tensor:$result);
}

def DequantizeOp : IngotOp<"dequantize"> {
  let summary = "(code - zero) * scale, as an f32 or an i32: the encoding of a contraction's operand.";
  let description = [{
    The code is a 16-bit float, or an integer that spans at most 8 bits. Each operand is a load, or
    else a literal that does nothing.
  }];
  let arguments = (ins Scalar:$code, Scalar:$zero, Scalar:$scale);
  let results = (outs Scalar:$result);
}

def AccumulateOp : IngotOp<"accumulate"> {
  let summary = "The step of a contraction: adds to `total` what `product` makes of `lhs` and `rhs`.";
  let description = [{
    `product` is MulAdd, here for integers too, or one of the dot products. If `panelWidth` is not
    0, the factor that moves along the last axis comes from panels of that many columns. For a GPU
    both factors may be f16 or bf16 beside an f32, or i8 beside an i32, and are widened first.

    `smallFactors` says of a Dot4I8 that one side is at most kSmallFactor in size, so that any two
    products fit an i16. `finiteRhs` says that a step whose `lhs` is zero may be left out.
  }];
  let arguments = (ins Scalar:$lhs, Scalar:$rhs, Scalar:$total, PrimitiveKind:$product,
                       UI32Attr:$panelWidth, UnitAttr:$smallFactors, UnitAttr:$finiteRhs);
  let results = (outs Scalar:$result);
}

def OnlineSoftmaxOp : IngotOp<"online_softmax"> {
  let summary = "The step of flash attention, which takes in one key's score and value.";
  let description = [{
    It updates the largest score, the sum of the weights, and the weighted mean of the values, whose
    sum could overflow. The largest weight is 1, but all are 0 while that score is not finite.

    All are f32, but the value may have 16 bits, and then its weight may be rounded to its type. The
    step may be left out where one of `guards` is negative.
  }];
  let arguments = (ins Scalar:$score, Scalar:$value, Scalar:$largest, Scalar:$total, Scalar:$mean,
                       Dims:$guards);
  let results = (outs Scalar:$newLargest, Scalar:$newTotal, Scalar:$newMean);
}
