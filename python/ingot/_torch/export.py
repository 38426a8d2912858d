"""Writes an `ExportedProgram` as a model for the compiler."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils._pytree import TreeSpec

from ingot._native import Error
from ingot._source import Source
from ingot._torch import interpolation
from ingot._torch.decompositions import decompositions
from ingot._torch.graph import GraphWriter
from ingot._torch.guards import write_guards
from ingot._torch.symbols import bind_sizes
from ingot._torch.text import Encoder, Text, Value, type_of

Keys = tuple[Any, ...]

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def _leaves(tree: TreeSpec) -> list[Keys]:
    """The keys that lead to each."""
    if tree.is_leaf():
        return [()]
    children = [tree.child(index) for index in range(tree.num_children)]
    keys = getattr(tree.context, "_fields", tree.context)
    # A dataclass lists its fields that have values, and then those that are None.
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]
    if not isinstance(keys, list | tuple) or len(keys) != len(children):
        keys = range(len(children))
    return [(k, *rest) for k, child in zip(keys, children, strict=True) for rest in _leaves(child)]


def _input_keys(program: ExportedProgram) -> list[Keys]:
    """For each of the user's inputs, the argument of `forward` and the keys within it."""
    given = program.module_call_graph[0].signature.forward_arg_names or []
    return [
        (key if is_keyword else given[key] if key < len(given) else f"arg{key}", *rest)
        for is_keyword, key, *rest in _leaves(program.call_spec.in_spec)
    ]


def _spellings(index: int, keys: Keys) -> list[str]:
    """How a guard may name an input. The arguments in `*args` are known as `args_0` and so on."""
    argument, *rest = keys
    stem, _, number = argument.rpartition("_")
    roots = [f"L[{argument!r}]", f"L[{stem!r}][{number}]", f"L['kwargs'][{argument!r}]"]
    ways = ["".join(f"[{key!r}]" for key in rest), "".join(f".{key}" for key in rest)]
    return [f"L['flat_args'][{index}]", *(root + way for root in roots for way in ways)]


def _functional(program: ExportedProgram) -> ExportedProgram:
    with warnings.catch_warnings():
        # PyTorch warns of its own use of what it has deprecated.
        warnings.simplefilter("ignore", FutureWarning)
        table = decompositions(torch.export.default_decompositions())
        try:
            return program.run_decompositions(table | interpolation.FOR_EXPORT)
        except AssertionError as error:
            reason = " ".join(str(error).split())[:200]
            raise Error(
                f"PyTorch cannot decompose this program ({reason}); export it with strict=True"
            ) from error


def write_program(original: ExportedProgram, folder: Path, encode: Encoder | None = None) -> Source:
    program = _functional(original)
    signature = program.graph_signature
    weights = {**program.state_dict, **program.constants}
    updated = {spec.target for spec in signature.output_specs}
    user_keys = enumerate(_input_keys(original))
    placeholders = program.graph.find_nodes(op="placeholder")

    text = Text(encode)
    arguments: list[Any] = []
    inputs: list[tuple[str, Value, Any]] = []
    spelled: dict[str, Value] = {}
    state: dict[str, str] = {}
    for spec, node in zip(signature.input_specs, placeholders, strict=True):
        if spec.kind in _WEIGHTS and spec.target in updated:
            state[spec.target] = text.declare(weights[spec.target], state=spec.target)
            arguments.append(text.load(state[spec.target], weights[spec.target]))
        elif spec.kind in _WEIGHTS:
            arguments.append(weights[spec.target])
        elif spec.kind == InputKind.TOKEN:
            arguments.append(None)
        elif spec.kind != InputKind.USER_INPUT:
            raise Error(f"the program's input {node.name} is a {spec.kind.name}: not supported")
        elif isinstance(spec.arg, ConstantArgument):
            next(user_keys)
            arguments.append(spec.arg.value)
        else:
            index, keys = next(user_keys)
            arguments.append(text.fresh(type_of(node.meta["val"])))
            inputs.append((".".join(map(str, keys)), arguments[-1], node.meta["val"]))
            spelled |= dict.fromkeys(_spellings(index, keys), arguments[-1])

    tensors = [each for each in inputs if isinstance(each[2], torch.Tensor)]
    bind_sizes(text, tensors, program.range_constraints)
    write_guards(text, getattr(original, "_guards_code", ()), spelled)
    values = GraphWriter(text, program.graph_module).write(arguments)

    results, changed = [], []
    result_keys = iter(_leaves(program.call_spec.out_spec))
    for spec, value in zip(signature.output_specs, values, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            name = _result_name(next(result_keys))
            if value is not None:
                results.append((name, text.value(value)))
        elif spec.kind == OutputKind.USER_INPUT_MUTATION:
            changed.append((f"updated_{spec.target}", value))
        elif spec.target in state:
            text.store(state[spec.target], weights[spec.target], value)
        elif spec.kind != OutputKind.TOKEN:
            raise Error(f"the program has a result that is a {spec.kind.name}: not supported")
    return text.save(folder, [each[:2] for each in inputs], results + changed)


def _result_name(keys: Keys) -> str:
    return ".".join(map(str, keys if keys and isinstance(keys[0], str) else ("output", *keys)))
