"""Whole PyTorch programs: custom ops, ops that Ingot lacks, training, and linear algebra."""

import copy
import warnings

import ingot
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@torch.library.custom_op("shop::repeat", mutates_args=())
def repeat(
    xs: list[torch.Tensor], rows: int, gain: float, bias: torch.Tensor | None = None
) -> torch.Tensor:
    return torch.cat([xs[0] * gain, xs[1].new_full((rows, 3), 7)]) + (0 if bias is None else bias)


@repeat.register_fake
def _(xs, rows, gain, bias=None):
    return xs[0].new_empty(xs[0].size(0) + rows, 3)


@torch.library.custom_op("shop::double_", mutates_args=("x",))
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    torch.manual_seed(0)
    torch.compiler.reset()
    monkeypatch.setattr("ingot._torch.fallback._reported", set())


def strictly(function):
    return torch.compile(function, backend="ingot", fullgraph=True, options={"fallback": False})


def exported(function, *args):
    results = ingot.compile(Lambda(function), args)(*args)
    return [torch.as_tensor(x) for x in (results if isinstance(results, tuple) else [results])]


def with_repeat(x):
    return repeat([x + 1, x], 2 * x.size(0), 0.5).tanh()


def test_an_exported_custom_op_has_dynamic_sizes_and_can_be_saved():
    model = ingot.compile(
        Lambda(with_repeat), torch.randn(4, 3), dynamic_shapes=(({0: Dim("n")},),)
    )
    x = torch.randn(7, 3)
    assert_close(torch.as_tensor(model(x)), with_repeat(x))
    ingot.register_custom_op("shop::repeat", None)
    with pytest.raises(ingot.Error, match="needs the custom op shop::repeat"):
        ingot.load(bytes(model))
    ingot.register_custom_op("shop::repeat", repeat)
    assert_close(torch.as_tensor(ingot.load(bytes(model))(x)), with_repeat(x))


def lacking(x):
    y = torch.special.airy_ai(x.cos()).t() * 2
    double_(y)
    return with_repeat(y.t()), y.to_sparse().to_dense()[1:] + 1, torch.linalg.eigvals(x[:3]).abs()


def test_what_ingot_lacks_runs_eagerly_and_is_named_once(monkeypatch):
    calls, call = [], ingot.Function._call
    monkeypatch.setattr(ingot.Function, "_call", lambda *a: calls.append(a) or call(*a))
    fast = torch.compile(lacking, backend="ingot")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in map(torch.randn, [(4, 3), (6, 3), (5, 3)]):
            assert_close(fast(x), lacking(x))
    said = " ".join(str(each.message) for each in caught)
    assert said.count("airy_ai") == said.count("shop.repeat") == 1 and len(calls) >= 9
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="airy_ai"):
        strictly(lambda x: torch.special.airy_ai(x))(x)


def test_an_op_that_is_refused_for_its_arguments_runs_eagerly_too():
    def strided(x):
        return (x + 1)[:, ::2].as_strided((2, 2), (1, 2)) * 2

    x = torch.randn(4, 6)
    with pytest.warns(UserWarning, match="as_strided"):
        assert_close(torch.compile(strided, backend="ingot")(x), strided(x))


def test_an_op_whose_arguments_are_refused_runs_eagerly():
    def shrink(x):
        options = {"mode": "bilinear", "align_corners": True, "antialias": True}
        return nn.functional.interpolate(x.tanh(), (3, 4), **options) + 1

    x = torch.randn(1, 2, 9, 9)
    with pytest.warns(UserWarning, match="_upsample_bilinear2d_aa"):
        assert_close(torch.compile(shrink, backend="ingot")(x), shrink(x))


def test_a_saved_program_compiles(tmp_path):
    network, x = nn.Linear(4, 2), torch.randn(3, 4)
    torch.export.save(torch.export.export(network, (x,)), tmp_path / "model.pt2")
    model = ingot.compile(tmp_path / "model.pt2")
    assert_close(torch.as_tensor(model(x)), network(x))
    with pytest.raises(ingot.Error, match="would destroy"):
        model.save(tmp_path / "model.pt2")


@pytest.mark.parametrize("way", ["compile", "export"])
def test_flex_attention_becomes_fused_attention(tmp_path, way):
    slopes = torch.rand(4)
    mask = create_block_mask(
        lambda b, h, q, k: (q >= k) & (q - k < 50), None, None, 200, 200, "cpu"
    )

    def attend(query, key, value):
        def alibi(score, batch, head, q, k):
            return score.tanh() - slopes[head] * (q - k)

        return flex_attention(query, key, value, alibi, mask, enable_gqa=True)

    inputs = torch.randn(2, 4, 200, 16), torch.randn(2, 2, 200, 16), torch.randn(2, 2, 200, 16)
    if way == "compile":
        actual = torch.compile(
            attend, backend="ingot", options={"fallback": False, "dump_to": tmp_path}
        )(*inputs)
    else:
        actual = torch.as_tensor(ingot.compile(Lambda(attend), inputs, dump_to=tmp_path)(*inputs))
    assert_close(actual, attend(*inputs))
    assert "= attention " in (tmp_path / "2-raised.ir").read_text()


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(11, 16), nn.Linear(16, 11)
        self.places = nn.Parameter(torch.randn(8, 16) * 0.1)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)

    def forward(self, tokens):
        x = checkpoint(self.layer, self.table(tokens) + self.places, use_reentrant=False)
        return F.cross_entropy(self.head(x).mT, tokens.flip(1))


def test_a_transformer_trains_as_in_eager_mode_with_a_compiled_optimizer():
    def losses(network, wrap):
        optimizer = torch.optim.AdamW(network.parameters(), 1e-2, foreach=True)
        forward, step = wrap(network), wrap(optimizer.step)
        for tokens in torch.randint(11, (200, 16, 8), generator=torch.Generator().manual_seed(1)):
            optimizer.zero_grad()
            (loss := forward(tokens)).backward()
            step()
            yield loss.item()

    network = Transformer()
    expected = list(losses(copy.deepcopy(network), lambda f: f))
    actual = list(
        losses(network, lambda f: torch.compile(f, backend="ingot", options={"fallback": False}))
    )
    assert expected[-1] < expected[0] / 2
    assert actual == pytest.approx(expected, rel=1e-2)


def test_autocast_and_dropout_in_attention():
    linear, x = nn.Linear(16, 16), torch.randn(2, 2, 64, 16, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(strictly(linear)(x), linear(x))
    # With these values the result is the weights, and their gradient is the result's.
    value = torch.eye(64).expand(2, 2, -1, -1).clone().requires_grad_()
    weights = strictly(lambda x, v: F.scaled_dot_product_attention(x, x, v, dropout_p=0.25))(
        x, value
    )
    weights.sum().backward()
    kept = weights != 0
    assert 0.72 < kept.float().mean() < 0.78
    assert_close(weights[kept], ((x @ x.mT / 4).softmax(-1) / 0.75)[kept])
    assert_close(value.grad[..., 0], weights.sum(-2))


def hard_matrices(rows, columns, dtype):
    x = torch.randn(6, rows, columns, dtype=dtype)
    x[1], x[2], x[3] = 0, x[2, :, :1] * x[2, :1], torch.eye(rows, columns)
    x[4] *= 1e30
    x[5] *= 1e-30
    return x


def assert_near(actual, expected, like):
    """To a few dozen roundings of each matrix's largest element."""
    limit = 300 * torch.finfo(like.dtype).eps * like.abs().flatten(1).amax(1)
    assert ((actual - expected).abs().flatten(1).amax(1) <= limit).all()


def assert_orthonormal(columns):
    identity = torch.eye(columns.size(-1), dtype=columns.dtype).expand(len(columns), -1, -1)
    assert_near(columns.mH @ columns, identity, identity)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (12, 5), (4, 9), (30, 30)])
def test_singular_values_and_eigenvalues(dtype, rows, columns):
    x, rank = hard_matrices(rows, columns, dtype), min(rows, columns)
    left, values, right, w, vectors = exported(
        lambda x: (*torch.linalg.svd(x), *torch.linalg.eigh(x[:, :rank, :rank], "U")), x
    )
    assert_near(values, torch.linalg.svdvals(x), x)
    assert_near(left[..., :rank] * values[:, None] @ right[:, :rank], x, x)
    upper = x[:, :rank, :rank].triu(1)
    whole = upper + upper.mH + x[:, :rank, :rank].diagonal(0, 1, 2).real.diag_embed()
    assert_near(w, torch.linalg.eigvalsh(whole), whole)
    assert_near(vectors * w[:, None] @ vectors.mH, whole, whole)
    for each in (left, right.mH, vectors):
        assert_orthonormal(each)


def test_a_matrix_that_is_not_finite_spoils_only_itself():
    x = torch.randn(3, 4, 4)
    x[0, 1, 0], x[1, 2, 2] = torch.nan, torch.inf
    for function in (torch.linalg.svdvals, torch.linalg.eigvalsh):
        (values,) = exported(function, x)
        assert values[:2].isnan().all()
        assert_close(values[2], function(x[2]))


def test_qr_and_the_pseudoinverse():
    def factors(x):
        q, r = torch.linalg.qr(x, "complete")
        return (
            q,
            r,
            *torch.linalg.qr(x.mT),
            torch.linalg.pinv(x[:, :, :1] * x[:, :1]),
            torch.linalg.pinv(x),
        )

    x = torch.randn(2, 6, 4, dtype=torch.float64)
    assert_close(exported(factors, x), list(factors(x)))
