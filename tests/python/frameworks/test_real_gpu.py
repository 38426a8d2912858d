"""PyTorch's and JAX's own tensors on a GPU, which no stand-in can give. It needs the hardware."""

import copy
import os

import ingot
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
TARGET = "hip" if torch.version.hip else "cuda"


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


class Doubling(nn.Module):
    def forward(self, x):
        return x * 2 + 1


def doubling(*shape):
    return ingot.compile(Doubling(), torch.zeros(shape), target=TARGET)


def error_of(actual, exact):
    return ((actual.double() - exact).abs().max() / exact.abs().max()).item()


def test_results_stay_on_the_gpu():
    x = torch.randn(300, 70, device="cuda")
    y = torch.from_dlpack(doubling(300, 70)(x))
    assert y.is_cuda
    assert torch.equal(y, x * 2 + 1)


@pytest.mark.parametrize(
    "view", [lambda x: x[1:21001].view(300, 70), lambda x: x[:21000].view(70, 300).T]
)
def test_views_that_are_not_aligned_or_contiguous(view):
    x = view(torch.randn(22000, device="cuda"))
    assert torch.equal(torch.from_dlpack(doubling(300, 70)(x)), x * 2 + 1)


@pytest.mark.parametrize("make_stream", [torch.cuda.default_stream, torch.cuda.Stream])
def test_a_call_waits_for_the_work_that_writes_its_input(make_stream):
    model, x = doubling(1 << 20), torch.zeros(1 << 20, device="cuda")
    model(x)
    with torch.cuda.stream(make_stream()):
        for value in range(1, 4):
            torch.cuda._sleep(100_000_000)
            x.fill_(value)
            assert torch.from_dlpack(model(x)).unique().tolist() == [2 * value + 1]


def test_a_result_outlasts_the_queued_work_that_reads_it():
    model = doubling(1 << 20)
    inputs = [torch.full((1 << 20,), float(value), device="cuda") for value in range(4)]
    inputs = [model.to_device(x.cpu()) for x in inputs]
    copies = []
    for x in inputs:
        y = torch.from_dlpack(model(x))
        torch.cuda._sleep(100_000_000)
        copies.append(y.clone())
        del y
    assert [each.unique().tolist() for each in copies] == [[1], [3], [5], [7]]


@pytest.mark.parametrize(
    ("kernel", "is_causal", "has_mask"),
    [
        (SDPBackend.FLASH_ATTENTION, True, False),
        (SDPBackend.EFFICIENT_ATTENTION, True, False),
        (SDPBackend.EFFICIENT_ATTENTION, False, True),
        (SDPBackend.CUDNN_ATTENTION, True, False),
        (SDPBackend.CUDNN_ATTENTION, False, True),
    ],
)
def test_each_of_pytorchs_attention_kernels_is_compiled(kernel, is_causal, has_mask):
    keys = 200 if kernel == SDPBackend.FLASH_ATTENTION else 264
    inputs = [torch.randn(2, 4, length, 64, device="cuda").half() for length in (200, keys, keys)]
    mask = torch.rand(200, keys, device="cuda") < 0.5 if has_mask else None

    def attend(*x):
        return nn.functional.scaled_dot_product_attention(*x, mask, is_causal=is_causal, scale=0.1)

    with sdpa_kernel(kernel):
        actual = torch.compile(attend, backend="ingot", options={"fallback": False})(*inputs)
    assert error_of(actual, attend(*(x.double() for x in inputs))) < 2e-3


def test_the_flash_kernel_lets_the_last_query_see_the_last_key():
    inputs = [torch.randn(2, 4, length, 64, device="cuda").half() for length in (40, 100, 100)]

    def attend(*x):
        return torch.ops.aten._scaled_dot_product_flash_attention(*x, is_causal=True)[0]

    actual = torch.compile(attend, backend="ingot", options={"fallback": False})(*inputs)
    assert error_of(actual, attend(*inputs).double()) < 2e-3


def encoder():
    return nn.TransformerEncoderLayer(128, 2, 256, dropout=0), torch.randn(200, 3, 128)


def convolutions():
    layers = [nn.Conv2d(3, 32, 3, 2), nn.BatchNorm2d(32), nn.GELU(), nn.Conv2d(32, 64, 3)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2)), torch.randn(4, 3, 64, 64)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("make", [encoder, convolutions])
def test_torch_compile_is_as_exact_as_the_type(make, dtype):
    network, x = make()
    network, x = network.to("cuda", dtype).eval(), x.to("cuda", dtype)
    with torch.no_grad():
        actual = torch.compile(network, backend="ingot", fullgraph=True)(x)
        exact = copy.deepcopy(network).double()(x.double())
    assert (actual.device, actual.dtype) == (x.device, dtype)
    assert error_of(actual, exact) < 16 * torch.finfo(dtype).eps


@pytest.mark.parametrize("make", [encoder, convolutions])
def test_gradients_with_dynamic_shapes(make):
    network, x = make()
    exact = copy.deepcopy(network.cuda()).double()
    compiled = torch.compile(network, backend="ingot", dynamic=True)
    for batch in (x.cuda(), x[:-1].cuda()):
        compiled(batch).exp().sum().backward()
        exact(batch.double()).exp().sum().backward()
    gradients = [torch.cat([p.grad.flatten() for p in n.parameters()]) for n in (network, exact)]
    assert error_of(*gradients) < 1e-5


def test_jax_arrays_pass_both_ways():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = pytest.importorskip("jax")
    x = jax.random.normal(jax.random.key(0), (300, 70))
    y = jax.numpy.from_dlpack(doubling(300, 70)(x))
    assert y.device == x.device == jax.devices("gpu")[0]
    np.testing.assert_array_equal(y, np.asarray(x) * 2 + 1)
