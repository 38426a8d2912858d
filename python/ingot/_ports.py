"""The inputs and results of a function, and the matching of a call's arguments to its inputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingot._native import Error


@dataclass(frozen=True)
class Port:
    """An input or a result. A size that is known only at run time is its name or its formula."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        prefix = f"{self.name}: " if self.name else ""
        return f"{prefix}{self.dtype}[{', '.join(str(size) or '?' for size in self.shape)}]"


def is_nested(value: Any) -> bool:
    """Whether `value` holds arrays. A list of numbers is an array itself."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and (hasattr(value[0], "shape") or is_nested(value[0]))
    return isinstance(value, Mapping)


def _parts_of(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, list | tuple):
        return enumerate(value)
    return getattr(value, "__dict__", {}).items()


class Binder:
    """Matches arguments to one function's inputs, in time that is linear in their number."""

    def __init__(self, function: str, ports: Sequence[Port]) -> None:
        self._function = function
        self._ports = ports
        self._positions = {port.name: i for i, port in reversed(list(enumerate(ports)))}
        # `a` and `a.b`, for an input `a.b.c`.
        self._branches = {
            name[:i] for name in self._positions for i, letter in enumerate(name) if letter == "."
        }

    def _error(self, problem: str) -> Error:
        inputs = ", ".join(map(str, self._ports)) or "no inputs"
        return Error(f"{problem}; '{self._function}' takes {inputs}")

    def _leaves(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if name not in self._positions and name in self._branches:
            for key, part in _parts_of(value):
                yield from self._leaves(f"{name}.{key}", part)
        elif value is not None:
            yield name, value

    def _fill(self, name: str, value: Any, values: dict[int, Any]) -> None:
        for leaf, array in (
            [(name, value)] if name in self._positions else self._leaves(name, value)
        ):
            if leaf not in self._positions:
                raise self._error(f"there is no input '{leaf}'")
            if self._positions[leaf] in values:
                raise Error(f"the input '{leaf}' is given twice")
            values[self._positions[leaf]] = array

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """One value for each port. A nested argument fills the ports named as its leaves."""
        ports = self._ports
        values: dict[int, Any] = {}
        for name, value in kwargs.items():
            self._fill(name, value, values)
        index = 0
        for value in args:
            while index in values:
                index += 1
            if index == len(ports):
                raise self._error("there are too many inputs")
            root, dot, _ = ports[index].name.partition(".")
            if dot and (is_nested(value) or hasattr(value, "__dataclass_fields__")):
                self._fill(root, value, values)
            else:
                values[index] = value
        if missing := [port.name or str(i) for i, port in enumerate(ports) if i not in values]:
            raise self._error(f"no value is given for the input {', '.join(missing)}")
        return tuple(values[index] for index in range(len(ports)))
