"""The `ingot` back end of `torch.compile`. PyTorch finds it through the package's entry point."""

import functools
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from ingot import _native
from ingot._arrays import as_array, as_stored
from ingot._compiler import compile
from ingot._model import Model
from ingot._native import Error
from ingot._torch.decompositions import core_decompositions
from ingot._torch.fallback import Runner, compile_with_fallback
from ingot._torch.graph import GraphWriter
from ingot._torch.interpolation import interpolating_as_eager
from ingot._torch.partition import partition
from ingot._torch.symbols import bind_sizes
from ingot._torch.tensors import from_torch, to_torch
from ingot._torch.text import Text, type_of
from ingot._torch.views import inverse, order_in_memory, order_to_take, split_views


def _is_random(model: Model) -> bool:
    try:
        model.seed(0)
    except Error:
        return False
    return True


def _fingerprint(weight: torch.Tensor) -> bytes:
    """A hash of its elements. Version counters miss writes by `.data`, NumPy and fused kernels."""
    elements = as_array(weight.detach().cpu().permute(order_in_memory(weight)))
    return _native.digest(as_stored(elements)[0], 0)


class _Compiled:
    """A graph of ATen ops. The tensors in `fixed`, by their positions, are compiled into it."""

    def __init__(
        self, module: fx.GraphModule, fixed: Mapping[int, torch.Tensor], options: Mapping[str, Any]
    ) -> None:
        nodes = module.graph.find_nodes(op="placeholder")
        examples = [node.meta.get("val") for node in nodes]
        text = Text()
        arguments: dict[int, Any] = dict(fixed)
        orders = [order_to_take(example) for example in examples]
        stored = {
            index: example.permute(order) if order else example
            for index, (example, order) in enumerate(zip(examples, orders, strict=True))
            if isinstance(example, torch.Tensor) and index not in fixed and nodes[index].users
        }
        given = {index: text.fresh(type_of(example)) for index, example in stored.items()}
        tensors = [(nodes[index].name, value, stored[index]) for index, value in given.items()]
        symbols = bind_sizes(text, tensors, {})
        for index, example in enumerate(examples):
            if index in given or index in fixed or not nodes[index].users:
                continue
            if isinstance(example, torch.SymInt) and example.node.expr in symbols:
                arguments[index] = symbols[example.node.expr]
            else:
                given[index] = text.fresh(type_of(example))
        for index, value in given.items():
            if order := orders[index]:
                value = text.apply("aten.permute", type_of(examples[index]), value, inverse(order))
            arguments[index] = value
        values = GraphWriter(text, module).write([arguments.get(i) for i in range(len(nodes))])

        inputs = [(nodes[index].name, value) for index, value in given.items()]
        with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
            source = text.save(Path(folder), inputs, [("", text.value(x)) for x in values])
            self._model = compile(source, **options)
        self._function = self._model["main"]
        self._is_random = _is_random(self._model)
        self._taken = [(index, orders[index]) for index in given]
        self._examples = [node.meta.get("val") for node in module.graph.output_node().args[0]]

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        if self._is_random:
            # So whatever saves, restores or seeds PyTorch's generator governs Ingot's numbers too.
            self._model.seed(int(torch.empty((), dtype=torch.int64, device="cpu").random_()))
        inputs = [args[i].permute(order) if order else args[i] for i, order in self._taken]
        results = self._function._call(tuple(map(from_torch, inputs)), {})
        return list(map(to_torch, results, self._examples))


class _Frozen:
    """Compiles the weights in, and does so again when they have changed."""

    def __init__(
        self, module: fx.GraphModule, weights: list[int], options: Mapping[str, Any]
    ) -> None:
        self._weights = weights
        self._compile = functools.partial(_Compiled, module, options=options)
        # Modules of one class share a graph, so there is an entry for each set of weights.
        self._known: dict[tuple[int, ...], tuple[list[Any], list[Any], _Compiled]] = {}

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        weights = [args[index] for index in self._weights]
        key = tuple(map(id, weights))
        stamps = list(map(_fingerprint, weights))
        entry = self._known.get(key)
        if entry is None or entry[0] != stamps:
            watchers = [weakref.ref(x, lambda _: self._known.pop(key, None)) for x in weights]
            compiled = self._compile(dict(zip(self._weights, weights, strict=True)))
            entry = self._known[key] = stamps, watchers, compiled
        return entry[2](args)


def _device_of(module: fx.GraphModule) -> str | None:
    """Ingot's name for the GPU that the graph's tensors are on, if any are."""
    devices = {getattr(node.meta.get("val"), "device", None) for node in module.graph.nodes}
    gpus = [each for each in devices if each is not None and each.type != "cpu"]
    if len(gpus) > 1 or any(each.type != "cuda" for each in gpus):
        found = " and ".join(sorted(map(str, gpus)))
        raise Error(f"the graph is on {found}; Ingot takes tensors on the CPU and one CUDA GPU")
    return f"{'hip' if torch.version.hip else 'cuda'}:{gpus[0].index or 0}" if gpus else None


def _compile_piece(module: fx.GraphModule, options: Mapping[str, Any], weights: Set[str]) -> Runner:
    """`weights` names the inputs that are to be compiled in."""
    core, finish = split_views(module)
    inputs = module.graph.find_nodes(op="placeholder")
    fixed = [index for index, node in enumerate(inputs) if node.name in weights]
    run = _Frozen(core, fixed, options) if fixed else _Compiled(core, {}, options)

    def piece(args: list[Any]) -> Any:
        return finish(run(args), *args)

    return piece


def _unchanging_weights(module: fx.GraphModule) -> set[str]:
    facts = torch._guards.TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    return {
        inputs[i].name for i in facts.static_input_indices if not facts.input_info[i].mutates_data
    }


def _compile_aten(
    module: fx.GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any],
    freezing: bool,
    fallback: bool,
) -> Runner:
    if device := _device_of(module):
        options = {"device": device, **options}
    weights = _unchanging_weights(module) if freezing else set()
    compile_piece = functools.partial(_compile_piece, options=options, weights=weights)
    run = compile_with_fallback(module, compile_piece) if fallback else compile_piece(module)
    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are those of `ingot.compile`, `freezing` and `fallback`. `mode` has no effect."""
    chosen = {"threads": torch.get_num_threads(), **(options or {})}
    freezing = chosen.pop("freezing", False)
    fallback = bool(chosen.pop("fallback", True))
    compiler = functools.partial(_compile_aten, options=chosen, fallback=fallback)
    backend = aot_autograd(
        inference_compiler=functools.partial(compiler, freezing=bool(freezing)),
        fw_compiler=functools.partial(compiler, freezing=False),
        partition_fn=partition,
        decompositions=core_decompositions(),
    )
    with interpolating_as_eager():
        return backend(module, example_inputs)
