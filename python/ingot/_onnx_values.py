"""ONNX's strings, sequences and maps, to and from the plain tensors that a module has for them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ingot._arrays import Array
from ingot._model import Model
from ingot._native import Error
from ingot._ports import Port

_ROWS = "#rows"


def _table_of(tensors: Sequence[Any], elements: Port, rows: Port) -> tuple[Array, Array]:
    """All elements as one vector, and for each tensor its offset, sizes and strides."""
    arrays = [np.asarray(each, order="C") for each in tensors]
    rank = int(rows.shape[1]) // 2
    if any(x.ndim != rank or x.dtype != elements.dtype for x in arrays):
        raise Error(f"the input '{elements.name}' takes {elements.dtype} arrays of rank {rank}")
    table, offset = np.zeros((len(arrays), 1 + 2 * rank), np.int64), 0
    for row, x in zip(table, arrays, strict=True):
        row[:] = offset, *x.shape, *(stride // x.itemsize for stride in x.strides)
        offset += x.size
    return np.concatenate([np.zeros(0, elements.dtype), *(x.ravel() for x in arrays)]), table


def _tensors_in(elements: Array, rows: Array) -> list[Array]:
    rank, width = rows.shape[1] // 2, elements.itemsize
    return [
        np.ndarray(
            row[1 : 1 + rank],
            elements.dtype,
            elements.view(np.uint8),
            min(row[0], len(elements)) * width,
            [stride * width for stride in row[1 + rank :]],
        ).copy()
        for row in rows.tolist()
    ]


class OnnxFunction:
    """A compiled ONNX model, with the inputs and outputs that its graph declares."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.about: dict[str, Any] = json.loads(
            model._instance.file.module.description() or "{}"
        ).get("onnx", {})
        self.input_kinds: dict[str, Any] = self.about.get("inputs", {})
        self.output_kinds: dict[str, Any] = self.about.get("outputs", {})
        self._ports = {port.name: port for port in model.inputs}
        self._ids = {text: index for index, text in enumerate(self.about.get("strings", ()))}
        self._strings = np.array(list(self._ids), object)
        self._call = model._main._call
        self.inputs = self._declared(model.inputs, self.input_kinds)
        self.outputs = self._declared(model.results, self.output_kinds)

    @staticmethod
    def _declared(ports: Sequence[Port], kinds: Mapping[str, Any]) -> list[Port]:
        hidden = {name + _ROWS for name, each in kinds.items() if each["kind"] == "sequence"}
        return [port for port in ports if port.name not in hidden]

    def run(self, feed: Mapping[str, Any]) -> list[Any]:
        # The strings that the model does not know, with their ids.
        others: dict[str, int] = {}
        if self.input_kinds:
            feed = self._encoded(feed, others)
        if feed.keys() == self._ports.keys():
            results = self._call(tuple(map(feed.__getitem__, self._ports)), {})
        else:
            results = self._call((), feed)
        return self._decoded(results, others) if self.output_kinds else results

    def _encoded(self, feed: Mapping[str, Any], others: dict[str, int]) -> dict[str, Any]:
        def id_of(text: Any) -> int:
            text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            known = self._ids.get(text)
            return others.setdefault(text, len(self._ids) + len(others)) if known is None else known

        plain = dict(feed)
        for name in self.input_kinds.keys() & feed.keys():
            if self.input_kinds[name]["kind"] == "sequence":
                ports = self._ports[name], self._ports[name + _ROWS]
                plain[name], plain[name + _ROWS] = _table_of(feed[name], *ports)
            elif (texts := np.asarray(feed[name])).dtype.kind in "OSUT" or not texts.size:
                plain[name] = np.fromiter(map(id_of, texts.flat), np.int64).reshape(texts.shape)
            else:
                raise Error(f"the input '{name}' takes strings, and not {texts.dtype}")
        return plain

    def _decoded(self, results: list[Any], others: Mapping[str, int]) -> list[Any]:
        rest, values = iter(results), []
        for port in self.outputs:
            value, kind = next(rest), self.output_kinds.get(port.name)
            if kind is None:
                values.append(value)
            elif kind["kind"] == "maps":
                keys = kind["keys"]
                values.append(
                    [dict(zip(keys, row, strict=False)) for row in np.asarray(value).tolist()]
                )
            elif kind["kind"] == "strings":
                texts = np.array([*self._ids, *others], object) if others else self._strings
                values.append(np.asarray(texts[np.asarray(value)], object))
            else:
                values.append(_tensors_in(np.asarray(value), np.asarray(next(rest))))
        return values
