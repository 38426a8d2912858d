"""`ingot.compile` of what JAX lowers and exports, against JAX."""

from typing import NamedTuple

import ingot
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

X = jax.random.normal(jax.random.key(0), (4, 8))


class Layer(NamedTuple):
    w: jax.Array
    b: jax.Array


def network(params, x, *, scale):
    for layer in params["layers"]:
        x = jax.nn.gelu(x @ layer.w + layer.b)
    return {"logits": x * scale, "best": x.argmax(-1)}


def test_pytrees_go_in_and_results_have_names():
    params = {"layers": [Layer(X.T @ X / 9, X[0]), Layer(X.T, X[:, 0])], "unused": X}
    model = ingot.compile(jax.jit(network).lower(params, X, scale=2.0))
    assert [port.name for port in model.inputs][-4:] == [
        "params.layers.1.b",
        "params.unused",
        "x",
        "scale",
    ]
    expected = network(params, X, scale=3.0)
    for results in (model(params, X, scale=3.0), model(*jax.tree.leaves(params), X, 3.0)):
        assert_allclose(results["logits"], expected["logits"], atol=1e-5)
        assert_array_equal(jnp.from_dlpack(results["best"]), expected["best"])


def test_unused_and_static_arguments_and_closures():
    function = jax.jit(lambda key, a, n, b: (b @ X.T) ** n, static_argnums=2)
    model = ingot.compile(function.lower(jax.random.key(0), X, 2, X))
    key = jax.random.key_data(jax.random.key(1))
    assert_allclose(model(key, X, b=X + 1), ((X + 1) @ X.T) ** 2, rtol=1e-4)


def test_symbolic_shapes_keep_their_names():
    example = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 8"), jnp.float32)
    exported = jax.export.export(jax.jit(lambda unused, x: jax.nn.softmax(x, 0)))(X, example)
    model = ingot.compile(exported)
    assert model.inputs[1].shape == ("batch", 8)
    for rows in (1, 3):
        assert_allclose(model(X, X[:rows]), jax.nn.softmax(X[:rows], 0), atol=1e-6)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float8_e4m3fn, jnp.uint8, jnp.bool_])
def test_jax_arrays_of_other_types(dtype):
    x = abs(X).astype(dtype)
    y = ingot.compile(jax.jit(jnp.transpose).lower(x))(x)
    assert (y.dtype, y.tobytes()) == (x.dtype, np.asarray(x.T).tobytes())


def test_a_gradient_and_verify():
    gradient = jax.jit(jax.grad(lambda w, x: jnp.tanh(x @ w).sum()))
    lowered = gradient.lower(X.T, X)
    assert_allclose(ingot.compile(lowered)(X.T, X), gradient(X.T, X), atol=1e-5)
    assert ingot.verify(lowered, [X.T, X]).startswith("PASS")


def test_what_cannot_be_compiled_says_why():
    with pytest.raises(TypeError, match=r"\.lower\("):
        ingot.compile(jax.jit(jnp.sin))
    with pytest.raises(ingot.Error, match="not supported"):
        ingot.compile(jax.jit(jnp.linalg.svd).lower(X))


def test_the_guides_snippets_run(run_snippets):
    run_snippets("docs/jax.md")


def test_a_serialized_export_compiles_from_bytes_or_a_file(tmp_path):
    data = jax.export.export(jax.jit(jnp.sin))(X).serialize()
    (tmp_path / "exported").write_bytes(data)
    for source in (data, tmp_path / "exported"):
        assert_allclose(ingot.compile(source)(X), jnp.sin(X), atol=1e-6)
    with pytest.raises(ingot.Error, match="would destroy"):
        ingot.compile(source).save(source)
