"""The steps that programs are made of, as Python text with holes.

`x`, `y` and `z` are tensors, `d` and `e` axes of `x`, `s` and `u` Python numbers, `i` and `j` small
integers, and `t` an element type. `«a|b»` is a choice. A step that eager mode refuses is left out.
"""

VIEWS = """
{x}.transpose({d}, {e})
{x}.movedim({d}, {e})
{x}[«1:|2:|:-1|:-2|::2|1::3|{i}:{j}|-1:|-1|0|None»]
{x}[..., «1:|2:|:-1|::2|{i}:{j}|-1|0|None»]
{x}.«view|reshape»(-1)
{x}.reshape({y}.shape)
{x}.flatten(«0|-2»)
{x}.unflatten({d}, [2, -1])
{x}.«unsqueeze|squeeze»({d})
{x}.expand_as({y})
{x}.expand(2, *{x}.shape)
{x}.diagonal(«0|1|-1», {d}, {e})
{x}.unfold({d}, 2, «1|2»)
{x}.narrow({d}, 1, {x}.size({d}) // 2)
{x}.«chunk|split|tensor_split»(2, {d})[«0|-1»]
{x}.«detach|conj|contiguous|clone»()
{x}.«real|imag|mT|mH»
torch.view_as_real({x})
{x}.int().view(torch.«int16|uint8|int64»)
"""

MUTATIONS = """
{x}.«add_|sub_|mul_|div_|copy_»({y})
{x}.«add_|sub_|mul_|div_|fill_|clamp_min_|remainder_»({s})
{x}.«neg_|zero_|abs_|relu_|floor_|sigmoid_|tril_|logical_not_»()
{x}.masked_fill_({y} > {s}, {u})
{x}.addcmul_({y}, {z}, value={s})
{x}.index_fill_({d}, torch.tensor([0]), {s})
{x}[«0|-1|1:|::2|..., 0|..., 1:|:, ::2»] «=|+=|*=» «{s}|{y}»
{x}[{y} > {s}] = {u}
{x}[[0, -1]] = {s}
torch.«add|mul|maximum»({y}, {z}, out={x})
"""

ARITHMETIC = """
{x} «+|-|*|/» {y}
{x} «+|-|*|/» {y}
{x} «+|-|*|/|//|%» {s}
{s} «+|-|*|/|%» {x}
{x} «==|!=|<|<=|>|>=» «{y}|{s}»
{x} «&|^» {y}
{x} % ({y}.abs() + 1)
({x} + 0) «<<|>>» «1|3»
{x} «+|*|/» torch.tensor({s})
{x} «+|*|/|<» {y}.size(«0|-1»)
{x} * ({y}.size(0) «* 0.7|/ 3|// 2|% 3|- 4»)
{x} + «round|int|math.ceil|math.floor»({y}.size(0) * «0.5|0.7|1.5»)
{x} ** «2|3|-1|0.5|1.7|0»
torch.«add|sub»({x}, {y}, alpha={s})
torch.div({x}, {s}, rounding_mode=«"floor"|"trunc"»)
torch.«fmod|copysign»({x}, {s})
torch.«maximum|minimum|fmax|logical_and|logical_xor»({x}, {y})
torch.where({x} > {s}, {y}, «{z}|{u}»)
torch.«addcmul|addcdiv»({x}, {y}, {z}, value={s})
{x}.clamp(«min={s}|max={s}|{s}, {u}»)
{x}.masked_fill({y} < {s}, {u})
{x}.«neg|abs|sign|floor|ceil|round|trunc|frac|square|reciprocal|isnan|isinf|nan_to_num»()
{x}.to({t})
{x}.to({t})
({x} * 300).to({t})
"""

FUNCTIONS = """
{x}.«exp|log|log1p|expm1|sqrt|rsqrt|sin|cos|tanh|sigmoid|erf|atan|log2»()
F.«relu|relu6|gelu|silu|softplus|elu|hardswish|hardsigmoid|logsigmoid|mish»({x})
F.gelu({x}, approximate="tanh")
F.«leaky_relu|hardshrink|softshrink|elu»({x}, «0.1|0.3|1.7»)
F.threshold({x}, {s}, {u})
F.hardtanh({x}, -0.3, 1.7)
torch.«atan2|hypot|logaddexp»({x}, {y})
torch.lerp({x}, {y}, «0.3|1.7»)
"""

REDUCTIONS = """
{x}.«sum|mean|amax|amin|any|all|argmax|argmin|logsumexp»({d}, keepdim=«True|False»)
{x}.«sum|mean|max|min|count_nonzero»()
{x}.«max|min|cummax»({d})[«0|1»]
{x}.«cumsum|softmax|log_softmax»({d})
{x}.«var|std»({d}, correction=«0|1»)
{x}.norm(dim={d})
{x}.sort(dim={d}, stable=True, descending=«True|False»)[«0|1»]
F.layer_norm({x}, {x}.shape[-1:])
{x} @ {y}«|.mT»
F.linear({x}, {y})
F.conv1d({x}, {y}, padding=«0|1|2»)
F.«max_pool1d|avg_pool1d»({x}, 2)
"""

MOVEMENTS = """
torch.«cat|stack»([{x}, {y}], {d})
{x}.flip({d})
{x}.roll({i}, {d})
{x}.«tril|triu»({i})
{x}.repeat_interleave(2, {d})
{x}.repeat(2, *[1] * {x}.ndim)
F.pad({x}, [{i}, {j}], value={s})
F.pad({x}, [1, 1], mode=«"reflect"|"replicate"|"circular"»)
{x}.index_select({d}, torch.tensor([0, 1, 0]))
{x}[[-1, 0, -1]]
{x}.gather({d}, ({y} > {s}).long())
{x}.scatter_add({d}, ({y} > {s}).long(), {z})
{x}[{x} > {s}]
torch.«full_like({x}, {s})|ones_like({x})|arange({x}.size(0))»
F.interpolate({x}[None], scale_factor=«0.7|1.1|1.3|2|2.2», mode=«"nearest"|"nearest-exact"»)
F.interpolate({x}[None], size=«3|22|39|46», mode=«"nearest"|"nearest-exact"»)
F.interpolate({x}[None], scale_factor=«0.7|1.1|1.5|2», mode=«"linear"|"bilinear"»)
"""

# Each draws the tensor `r`. After the semicolon comes the value of the step.
DRAWS = """
torch.«rand|randn»_like({x}); {x} «+|*» {r}
torch.«rand|randn»(64); {r}[: {x}.size(-1)] * {x}
torch.empty(64).«uniform_|normal_|exponential_»(); {r}[: {x}.size(-1)] + {x}
torch.randint(0, 9, {x}.shape); {x} + {r}
torch.bernoulli(torch.full({x}.shape, 0.5)); {x} * {r}
F.dropout(torch.ones_like({x}), «0.3|0.5»); {x} * {r}
"""

# How often each family is chosen.
WEIGHTS = {
    VIEWS: 5,
    MUTATIONS: 4,
    ARITHMETIC: 7,
    FUNCTIONS: 2,
    REDUCTIONS: 3,
    MOVEMENTS: 2,
    DRAWS: 1,
}
