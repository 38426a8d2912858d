"""`ingot.compile` of what JAX lowers and exports, against JAX."""

from typing import NamedTuple

import ingot
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

jax.config.update("jax_num_cpu_devices", 4)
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
        ingot.compile(jax.jit(jnp.linalg.eig).lower(X[:, :4]))


def test_the_guides_snippets_run(run_snippets):
    run_snippets("docs/jax.md")


def test_a_serialized_export_compiles_from_bytes_or_a_file(tmp_path):
    data = jax.export.export(jax.jit(jnp.sin))(X).serialize()
    (tmp_path / "exported").write_bytes(data)
    for source in (data, tmp_path / "exported"):
        assert_allclose(ingot.compile(source)(X), jnp.sin(X), atol=1e-6)
    with pytest.raises(ingot.Error, match="would destroy"):
        ingot.compile(source).save(source)


@pytest.mark.parametrize(
    "x", [X, X.T, (X + 1j * X[::-1]).reshape(2, 4, 4)], ids=["wide", "tall", "complex"]
)
def test_what_rests_on_singular_values_and_eigenvalues(x):
    def results(x):
        u, s, vh = jnp.linalg.svd(x)
        rank = s.shape[-1]
        w, v = jnp.linalg.eigh(x @ x.mT.conj())
        whole = u[..., :rank] * s[..., None, :] @ vh[..., :rank, :]
        return (
            whole,
            jnp.linalg.svdvals(x),
            jnp.linalg.pinv(x),
            w,
            v * w[..., None, :] @ v.mT.conj(),
        )

    for actual, expected in zip(
        ingot.compile(jax.jit(results).lower(x))(x), results(x), strict=True
    ):
        assert_allclose(actual, expected, atol=1e-4)


def test_shard_map_runs_each_device_of_a_mesh():
    def body(x):
        index = jax.lax.axis_index("a") * 10 + jax.lax.axis_index("b")
        ring = [(0, 1), (1, 0)]
        carried = jax.lax.fori_loop(0, 40, lambda _, y: jax.lax.ppermute(y, "b", ring) + index, x)
        return (
            jax.lax.psum(x, ("a", "b")),
            jax.lax.all_gather(x, "b", tiled=True) + index,
            jax.lax.ppermute(x, "a", [(0, 1)]),
            jax.jit(lambda y: jax.lax.psum_scatter(y, "a", tiled=True))(x),
            jax.lax.all_to_all(x, "b", 1, 0, tiled=True),
            carried,
        )

    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))
    results = P(), P("a", "b"), P(("b", "a")), P("a", "b"), P(None, ("a", "b")), P("b", "a")
    function = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=P("a", "b"), out_specs=results))
    x = np.asarray(X)
    for source in (function.lower(x), jax.export.export(function)(x)):
        for actual, expected in zip(ingot.compile(source)(x), function(x), strict=True):
            assert_allclose(actual, expected, 1e-6)


def test_a_foreign_function_is_a_custom_op_with_dynamic_sizes():
    def function(x):
        result = jax.ShapeDtypeStruct((2 * x.shape[0], 8), x.dtype)
        return jax.ffi.ffi_call("twice", result)(x + 1, gain=np.float32(0.5), name="a") * 2

    ingot.register_custom_op(
        "twice", lambda x, gain, name: np.concatenate([x, x]) * np.float32(gain)
    )
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 8"), np.float32)
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("twice")]
    model = ingot.compile(jax.export.export(jax.jit(function), disabled_checks=unchecked)(shape))
    assert_allclose(model(X), np.concatenate([X, X]) + 1)
