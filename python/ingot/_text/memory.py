"""Finds all the tensors that a network of `transformers` carries from one call to the next."""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils

from ingot._text.survey import Unsuitable

_USUAL_CACHES = (cache_utils.DynamicCache, cache_utils.EncoderDecoderCache)
# The layers of a cache that have no other state than tensors.
_PLAIN = (
    "DummyLayer",
    "DynamicLayer",
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndStaticFullAttentionLayer",
    "StaticCompressedLayer",
    "StaticLayer",
)
# A window's mask hides the old keys that its layer would drop.
_WITHOUT_WINDOW = {
    "DynamicSlidingWindowLayer": "DynamicLayer",
    "StaticSlidingWindowCompressedLayer": "StaticCompressedLayer",
    "StaticSlidingWindowLayer": "StaticLayer",
}


def _tensors(held: Any, path: str = "") -> dict[str, Tensor]:
    """Those in containers and objects of any depth, named by their paths."""
    if isinstance(held, Tensor):
        return {path.lstrip("."): held}
    if isinstance(held, list | tuple):
        held = dict(enumerate(held))
    elif not isinstance(held, dict):
        held = {} if callable(held) else getattr(held, "__dict__", {})
    parts = (_tensors(each, f"{path}.{key}") for key, each in held.items())
    return {name: x for part in parts for name, x in part.items()}


def _attributes(network: Any) -> dict[str, Tensor]:
    """The tensors of its modules that are neither parameters nor buffers."""
    return {
        f"{path}.{name}": x
        for path, module in network.named_modules()
        for name, x in vars(module).items()
        if isinstance(x, Tensor)
    }


def _assign(network: Any, attributes: dict[str, Tensor]) -> None:
    for path, x in attributes.items():
        module, _, name = path.rpartition(".")
        setattr(network.get_submodule(module), name, x)


def _usual_cache(network: Any, capacity: int | None) -> Any:
    size = {"max_cache_len": capacity} if capacity else {}
    kind = cache_utils.StaticCache if capacity else cache_utils.DynamicCache
    cache = kind(config=network.config, **size)
    for index, layer in enumerate(cache.layers):
        if name := _WITHOUT_WINDOW.get(type(layer).__name__):
            cache.layers[index] = getattr(cache_utils, name)(**size)
            cache.layers[index].is_sliding = True
    return cache


def _first_cache(network: Any, text: Tensor, argument: str) -> Any:
    """The one that a network makes for itself, as the first of its modules is given it."""
    first = None

    def watch(_: Any, __: Any, keywords: dict[str, Any]) -> None:
        nonlocal first
        if first is None:
            first = copy.deepcopy(keywords.get(argument))

    with contextlib.ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(watch, with_kwargs=True))
        network(input_ids=text, use_cache=True)
    return first


class Memory:
    """`tensors` are as they are after `text`. All zeros, with no keys, stand for a text's start.

    With a `capacity`, keys and values have room for so many tokens, and no tensor grows.
    """

    def __init__(self, network: Any, text: Tensor, capacity: int | None = None) -> None:
        self.network, self.capacity = network, capacity
        before = _attributes(network)
        results = network(input_ids=text, use_cache=True)
        self._parameters = inspect.signature(network.forward).parameters
        self._argument = next((name for name in results if name in self._parameters), "cache")
        cache = results.get(self._argument)
        is_usual = cache is None or type(cache) in _USUAL_CACHES
        first = None if is_usual else _first_cache(network, text, self._argument)
        self._starts = {name: x for name, x in _tensors({"given": first}).items() if x.any()}
        if is_usual:
            cache = _usual_cache(network, capacity)
            network(input_ids=text, use_cache=True, **{self._argument: cache})
        for layer in getattr(cache, "layers", ()):
            if type(layer).__name__ not in _PLAIN:
                raise Unsuitable(f"its cache has a {type(layer).__name__}")
        kept = {name: x for name, x in _attributes(network).items() if x is not before.get(name)}
        self._held = {"given": cache, "kept": kept, "length": torch.tensor(text.size(1))}
        self.tensors = _tensors(self._held)
        has_recurrent_layers = any(".recurrent_states" in name for name in self.tensors)
        self.is_recurrent = has_recurrent_layers or not is_usual or bool(kept)

    def grows(self, name: str) -> bool:
        """Along its last axis but one."""
        return not self.capacity and name.endswith((".keys", ".values"))

    @contextlib.contextmanager
    def reading(self, tokens: Tensor, tensors: dict[str, Tensor]) -> Iterator[dict[str, Any]]:
        """Gives the arguments for one call of the network. `tensors` then get their next values."""
        length = tensors["length"]
        # What grows is replaced, and the others may be changed in place.
        own = {name: x if self.grows(name) else x.clone() for name, x in tensors.items()}
        own |= {name: own[name].where(length > 0, x) for name, x in self._starts.items()}
        held = copy.deepcopy(self._held, {id(x): own[name] for name, x in self.tensors.items()})
        inputs = {"input_ids": tokens, "use_cache": True, self._argument: held["given"]}
        if "position_ids" in self._parameters:
            inputs["position_ids"] = torch.arange(tokens.size(1))[None] + length
        _assign(self.network, held["kept"])
        yield inputs
        kept = {name: x for name, x in _attributes(self.network).items() if name in held["kept"]}
        tensors |= _tensors(held | {"kept": kept, "length": length + tokens.size(1)})
        _assign(self.network, self._held["kept"])
