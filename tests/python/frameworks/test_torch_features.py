"""What `torch.export` and `torch.compile` can hand over, against eager mode."""

import copy
import functools
import math
import platform

import ingot
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, backend="ingot", fullgraph=True, **options)


def exported(function, *args, axes=None):
    shapes = axes and (tuple({0: axis} for axis in axes),)
    return ingot.compile(export(Lambda(function), args, dynamic_shapes=shapes))


def tensors(results):
    listed = results if isinstance(results, tuple) else (results,)
    return [torch.as_tensor(each) for each in listed]


def loop(x):
    start = torch.zeros((), dtype=torch.int64), x.clone()
    return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2 + x), start)[1]


FUNCTIONS = {
    "sizes": lambda x: x.reshape(-1)[: x.size(0) * 2] * (x.size(0) // 2 + x.size(0) % 3),
    "real sizes": lambda x: x / math.sqrt(4) * x.size(0) ** -0.5 + math.ceil(x.size(0) / 3),
    "sums of real sizes": lambda x: x * (x.size(0) - 0.5) + (x.size(0) / 4 + 0.25),
    "a size as a result": lambda x: (x + 1, x.size(0) * 3),
    "in place": lambda x: x.clone().add_(1).index_fill_(1, torch.tensor([0]), -math.inf),
    "lists": lambda x: (torch.cat(x.split([1, 3], 1)[::-1], 1), *x.max(1), x[:, [True, False] * 2]),
    "types": lambda x: (x.half() * 2, x.double().sum(), x > 0, (x * 9).to(torch.int8), x * 1j),
    "complex": lambda x: torch.logaddexp(x * (1 + 2j), x.flip(1)),
    "decomposed": lambda x: F.multi_margin_loss(x, torch.zeros(x.size(0), dtype=torch.int64)),
    "data decides a size": lambda x: x[x > 0] * 2,
    "branch": lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos() * 2, (x,)),
    "loop": loop,
    "strides": lambda x: (x.t() * 2).as_strided((2, 3), (1, 4), 1) + 1,
    "strides of a view": lambda x: x.flatten()[4:].as_strided((2, 3), (1, 4), 5) + 1,
    "unchanged": lambda x: (x, x.t()),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_a_dynamic_batch(name):
    function = FUNCTIONS[name]
    model = exported(function, torch.randn(6, 4), axes=[Dim.DYNAMIC])
    jitted = compiled(function, dynamic=True)
    for x in (torch.randn(6, 4) + 1, torch.randn(11, 4) - 1):
        assert_close(tensors(model(x)), tensors(function(x)))
        assert_close(jitted(x), function(x))


def test_ranges_relations_and_guards_are_checked():
    n = Dim("n", max=8)
    model = exported(lambda a, b: a + b[::2], torch.ones(3), torch.ones(6), axes=[n, 2 * n])
    assert model(torch.ones(4), torch.ones(8)).tolist() == [2] * 4
    for a, b in ((4, 9), (9, 18)):
        with pytest.raises(ingot.Error):
            model(torch.ones(a), torch.ones(b))


@pytest.mark.parametrize("strict", [False, True])
def test_a_branch_on_a_size_holds_after_saving(strict):
    module = Lambda(lambda x: x + 1 if x.size(0) % 3 != 0 else x - 1)
    program = export(module, (torch.ones(4),), dynamic_shapes=(({0: Dim.AUTO},),), strict=strict)
    torch.export.save(program, "m.pt2")
    for model in map(ingot.compile, (program, torch.export.load("m.pt2"))):
        assert model(torch.ones(5)).tolist() == [2] * 5
        with pytest.raises(ingot.Error, match="% 3"):
            model(torch.ones(6))


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, batch, step, *, flag=True):
        self.total += batch["a"] * batch["b"][0]
        step += 1
        return {"total": self.total * 2, "none": None}


def test_export_keeps_names_and_state():
    batch = {"a": torch.ones(3), "b": [torch.full((3,), 2.0)]}
    model = ingot.compile(export(Running(), (batch, torch.zeros(1)), {"flag": True}))
    assert [port.name for port in model.inputs] == ["batch.a", "batch.b.0", "step"]
    step = torch.zeros(1)
    results = [model(batch, step) for _ in range(2)]
    assert [each["total"][0] for each in results] == [6, 10]
    assert (results[1]["updated_step"], step) == (1, 0)


def test_bfloat16_goes_in_and_out():
    layer, x = nn.Linear(40, 8).bfloat16(), torch.randn(2, 40).bfloat16()
    y = ingot.compile(export(layer, (x,)))(x)
    assert_close(torch.from_numpy(y.astype("f4")).bfloat16(), layer(x))
    assert_close(compiled(layer)(x), layer(x))


def test_errors_and_profiles_name_the_users_layer():
    network = nn.Sequential(nn.Identity(), nn.Embedding(100, 4))
    model = ingot.compile(export(network, (torch.tensor([1, 2]),)))
    with pytest.raises(ingot.Error, match=r"embedding \(1\).*out of range"):
        model([1, 100])
    assert "embedding (1)" in str(model.profile([1, 2])["profile"])
    with pytest.raises(ingot.Error, match=r"(?s)2 ops .*airy_ai.*eig"):
        exported(lambda x: torch.linalg.eig(torch.special.airy_ai(x)), torch.ones(3, 3))
    with pytest.raises(TypeError, match="needs examples"):
        ingot.compile(network)


def test_compile_keeps_strides_aliases_and_mutations():
    def function(x, y):
        y.mul_(2)
        z = (x + 1).permute(0, 2, 3, 1)
        return x[1:, 2], z, z[0], y.view(-1), x.contiguous(memory_format=torch.channels_last) * 2

    x, y = torch.randn(3, 3, 4, 5)[1:], torch.randn(2, 2)
    expected = function(x, y.clone())
    actual = compiled(function)(x, y)
    assert_close(actual, expected, check_stride=True)
    assert actual[0].data_ptr() == x[1:, 2].data_ptr()
    assert actual[1].data_ptr() == actual[2].data_ptr()
    assert actual[3].data_ptr() == y.data_ptr()


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(5, 24)

    def forward(self, x):
        q, k, v = (
            self.project(x.flatten(1, 2)).unflatten(-1, (8, 3)).transpose(1, 2).split([4, 2, 2], 1)
        )
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def test_compile_trains():
    layers = (
        nn.Conv2d(3, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.GELU(),
        Attention(),
        nn.LayerNorm(3),
    )
    eager = nn.Sequential(*layers)
    ours = copy.deepcopy(eager)
    pairs = [
        (run, torch.optim.SGD(n.parameters(), 0.1))
        for run, n in ((eager, eager), (compiled(ours), ours))
    ]
    for x in torch.randn(3, 2, 3, 6, 7):
        for run, optimizer in pairs:
            optimizer.zero_grad()
            run(x).mul_(2).sin().mean().backward()
            optimizer.step()
    assert_close(ours.state_dict(), eager.state_dict(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_images_that_are_saved_for_the_backward_pass(dynamic, layout):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.MaxPool2d(3, 2, 1)
    first = nn.Sequential(*layers).double().to(memory_format=layout)
    second = nn.Conv2d(8, 16, 1, 2).double()

    def function(x):
        shown = first(x).tanh()
        flat = second(shown.exp()).sin().contiguous().view(x.size(0), -1)
        return shown, flat * flat

    def step(run):
        results = run(x)
        weights = [x, *first.parameters(), *second.parameters()]
        return results, torch.autograd.grad(sum(y.cos().sum() for y in results), weights)

    x = torch.randn(2, 3, 11, 12).double().contiguous(memory_format=layout).requires_grad_()
    actual, expected = step(compiled(function, dynamic=dynamic)), step(function)
    assert_close(actual, expected)
    assert actual[0][0].stride() == expected[0][0].stride()


def test_an_input_that_is_transposed_is_not_copied(monkeypatch):
    given = []
    call = ingot.Function._call
    monkeypatch.setattr(
        ingot.Function, "_call", lambda f, args, kw: given.extend(args) or call(f, args, kw)
    )
    x = torch.randn(4, 5, 6).permute(1, 2, 0)
    assert_close(compiled(lambda x: x.cumsum(0))(x), x.cumsum(0))
    assert [(each.shape, each.flags.c_contiguous) for each in given] == [((4, 5, 6), True)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_gradient_of_an_average_reaches_only_its_own_window(dynamic):
    def pools(x):
        return (
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
            F.avg_pool2d(x, (2, 5), (3, 1), (0, 2), divisor_override=3),
            F.adaptive_avg_pool2d(x, (4, 25)),
        )

    x = torch.randn(2, 3, 9, 11, requires_grad=True)
    gradients = [torch.randn_like(y) for y in pools(x)]
    for image, gradient in enumerate(gradients):
        gradient.flatten(0, 1)[image, 1, 2] = math.inf
    ours = torch.autograd.grad(compiled(pools, dynamic=dynamic)(x), x, gradients)
    assert_close(ours, torch.autograd.grad(pools(x), x, gradients))


def fused_step(layer):
    layer.weight.grad = torch.ones_like(layer.weight)
    torch.optim.SGD([layer.weight], 0.5, fused=True).step()


@pytest.mark.parametrize("freezing", [False, True])
@torch.no_grad()
def test_compile_follows_changes_of_weights(freezing):
    x = torch.randn(2, 20)
    layers = nn.Linear(20, 9), nn.Linear(20, 9)
    shared = [layer.weight.detach().numpy() for layer in layers]
    run = compiled(lambda layer: layer(x).relu(), options={"freezing": freezing})
    for change in (
        lambda layer: layer.weight.mul_(2),
        lambda layer: layer.bias.data.add_(1),
        lambda layer: shared[layers.index(layer)][8].fill(1),
        fused_step,
    ):
        for layer in layers:
            assert_close(run(layer), layer(x).relu())
            change(layer)
            assert_close(run(layer), layer(x).relu())


@torch.inference_mode()
def test_freezing_follows_weights_that_were_made_in_inference_mode():
    layer = nn.Conv2d(4, 4, 3, dtype=torch.bfloat16).to(memory_format=torch.channels_last)
    run, x = compiled(layer, options={"freezing": True}), torch.ones(1, 4, 3, 3).bfloat16()
    for value in (1, 2):
        layer.weight.fill_(value)
        assert_close(run(x), layer(x))


def test_pytorchs_generator_seeds_every_graph():
    def noise(x):
        first = torch.rand_like(x)
        torch._dynamo.graph_break()
        return torch.cat([first, torch.rand_like(x), torch.rand_like(x)])

    def two_calls(seed):
        torch.compiler.reset()
        torch.manual_seed(seed)
        run = torch.compile(noise, backend="ingot")
        return torch.cat([run(torch.ones(9).double()) for _ in range(2)]).tolist()

    first = two_calls(3)
    assert first == two_calls(3)
    assert len({*first, *two_calls(4)}) == 108


def test_complex_random_numbers():
    z = torch.zeros(5000, dtype=torch.complex64)
    uniform, normal = compiled(lambda z: (torch.rand_like(z), torch.randn_like(z)))(z)
    moments = uniform.mean(), uniform.var(), normal.mean(), normal.var(), (normal * normal).mean()
    assert [x.item() for x in moments] == pytest.approx([0.5 + 0.5j, 1 / 6, 0, 1, 0], abs=0.06)


def test_a_graph_that_draws_nothing_leaves_the_generator_alone():
    x, state = torch.ones(1, 2, 3, 4), torch.get_rng_state()
    compiled(lambda x: F.dropout(F.scaled_dot_product_attention(x, x, x), training=False))(x)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("where", ["outside", "outside, reentrant", "inside"])
def test_checkpointing_recomputes_the_same_dropout(where):
    def block(x):
        torch.rand_like(x)
        return F.dropout(F.dropout(x * 3, 0.2), 0.5) * torch.rand_like(x)

    x = torch.ones(500, requires_grad=True)
    if where == "inside":
        y = compiled(lambda x: checkpoint(block, x, use_reentrant=False))(x)
    else:
        y = checkpoint(compiled(block), x, use_reentrant="reentrant" in where)
    y.sum().backward()
    assert_close(x.grad, y.detach())
    assert 150 < y.count_nonzero() < 250


def assert_both_ways_match(function, *args, tolerance=0):
    expected = function(*args)
    close = functools.partial(assert_close, rtol=tolerance, atol=tolerance, equal_nan=True)
    close(compiled(function)(*args), expected)
    close(tensors(exported(function, *args)(*args)), list(expected))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_python_numbers_beside_narrow_floats(dtype):
    def function(x):
        rounded = x + 0.3, 0.3 - x, x % 0.3, x.fmod(0.3), torch.div(0.3, x), F.hardshrink(x, 0.3)
        kept = x * 0.3, x / 1e5, x // 0.3, x * torch.tensor(0.3), F.leaky_relu(x, 0.3)
        return [y.float() for y in (*rounded, *kept, x > 0.3, F.threshold(x, 0.3, 9))]

    assert_both_ways_match(function, (torch.arange(-40, 40) * 0.3).to(dtype))


def test_parameters_take_an_integer_tensors_type():
    def function(x):
        large = x + 2**40
        return F.threshold(x, -2.5, 0.5), F.hardtanh(x, -1.5, 1.5), large.addcmul(x, x, value=3.0)

    assert_both_ways_match(function, torch.arange(-4, 4))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="eager mode differs elsewhere")
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_floats_that_do_not_fit_an_integer_type(dtype):
    def function(x):
        filled = torch.zeros_like(x, dtype=torch.int8)
        filled[1:] = x[1:]
        return x.byte(), x.char(), x.short(), x.int(), x.long(), filled

    numbers = [-2.5, -0.5, 127.9, 200, 1000.1, -33000, 2**31 + 9, -3e9, 1e19, math.inf, math.nan]
    assert_both_ways_match(function, torch.tensor(numbers, dtype=dtype))


@pytest.mark.parametrize("order", [0, 0.5, 1, 2, 3])
def test_distances_between_rows_with_a_nan(order):
    x = torch.tensor([[1, 2, 3], [1, math.nan, 3], [1, 2.001, -7], [1, 2, 3]])
    assert_both_ways_match(
        lambda x: (torch.cdist(x, x[:3], order), F.pdist(x, order)), x, tolerance=1e-6
    )


@pytest.mark.parametrize("shape", [(26,), (3, 4), (3, 140), (2, 3, 14)])
def test_interpolation_picks_eager_modes_pixels(shape):
    smooth = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}[len(shape)]
    ways = [{"scale_factor": 1.03}, {"scale_factor": 2.03}, {"size": 22}, {"size": 46}]

    def function(x):
        modes = ["nearest", "nearest-exact", *smooth]
        return [F.interpolate(x, mode=mode, **way) for mode in modes for way in ways]

    assert_both_ways_match(function, torch.randn(1, 1, *shape), tolerance=1e-4)


def test_interpolation_of_channels_last_images():
    x = torch.randn(1, 4, 70, 70).contiguous(memory_format=torch.channels_last)
    assert_both_ways_match(lambda x: [F.interpolate(x, scale_factor=s) for s in (1.01, 2.01)], x)


def test_interpolation_of_bytes():
    def function(x):
        ways = [(mode, scale) for mode in ("bilinear", "bicubic") for scale in (1.1, 2)]
        return [F.interpolate(x, scale_factor=scale, mode=mode) for mode, scale in ways]

    # Weights at twice the size are exact in eager mode's fixed point too.
    assert_both_ways_match(function, torch.randint(256, (1, 3, 6, 7), dtype=torch.uint8))


def test_interpolation_of_dynamic_sizes_and_its_gradient():
    def function(x):
        y = F.interpolate(x, scale_factor=1.2, mode="linear")
        return F.interpolate(y, size=round(x.size(2) * 2.5))

    run = compiled(function, dynamic=True)
    for length in (9, 4):
        x = torch.randn(1, 2, length, requires_grad=True)
        ours, theirs = ((y, torch.autograd.grad(y.sin().sum(), x)) for y in (run(x), function(x)))
        assert_close(ours, theirs)


def test_a_formula_of_sizes_that_is_one_broadcasts():
    def function(x):
        return x + x[:, 1::2].exp().sum(0)

    x = torch.randn(5, 3)
    assert_close(compiled(function, dynamic=True)(x), function(x))


@pytest.mark.parametrize("weight", [2, math.inf])
def test_one_weight_of_a_convolution_reaches_only_its_own_gradients(weight):
    def function(x):
        return F.conv2d(x, kernel, stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2)

    x, kernel = torch.randn(2, 4, 6, 7).double().requires_grad_(), torch.randn(6, 2, 3, 2).double()
    kernel[4, 1, 2, 0] = weight
    ours, theirs = (torch.autograd.grad(f(x).sum(), x) for f in (compiled(function), function))
    assert_close(ours, theirs)


def test_a_result_of_an_unbacked_size_keeps_its_layout():
    def function(x):
        return x * 2

    x = torch.randn(3, 5).t()
    torch._dynamo.decorators.mark_unbacked(x, 0)
    assert_close(compiled(function)(x), function(x), check_stride=True)


def test_lazy_signs_and_views_of_bools():
    def function(z, flags):
        return (
            z.conj().imag * 2,
            ~flags.view(torch.uint8).view(torch.bool),
            flags.view(torch.int16) + 1,
        )

    args = torch.randn(4, dtype=torch.complex64).conj(), torch.arange(4) % 3 == 0
    assert_close(compiled(function)(*args), function(*args))


def test_inputs_that_overlap_see_each_others_changes():
    def function(a, b):
        a.mul_(3)
        return b + 1

    ours, theirs = (torch.arange(12.0).view(3, 4) for _ in range(2))
    assert_close(compiled(function)(ours[:2, 1:], ours[1:]), function(theirs[:2, 1:], theirs[1:]))
    assert_close(ours, theirs)


@pytest.mark.parametrize("page", ["pytorch", "custom-ops"])
def test_the_guides_snippets_run(run_snippets, page):
    run_snippets(f"docs/{page}.md")
