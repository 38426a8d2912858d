"""Compiles a model of `transformers`. No code of the model's repository runs."""

import contextlib
import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from ingot._compiler import compile
from ingot._native import Error
from ingot._progress import Progress
from ingot._text import networks, stored_weights
from ingot._text.bundle import Bundle, Description
from ingot._text.extras import require
from ingot._text.networks import Exported
from ingot._text.own_cache import export_with_own_cache
from ingot._text.survey import Unsuitable, predicts_from_last_token, survey
from ingot._torch.export import write_program

KV_CACHE_TYPES = {"f32": torch.float32, "f16": torch.float16, "int8": torch.int8}
_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_target_positions")
# For a model that states no limit.
_USUAL_CONTEXT = 4096
_LONGEST_CONTEXT = 1 << 20
_STATES = {"paged": "pools.*", "cached": "cache.*", "serial": "cache.*"}
_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")


@contextlib.contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:500]
        if "trust_remote_code" in reason:
            reason = "it needs code from its repository, which Ingot never runs"
        raise Error(f"cannot {doing}: {reason or type(error).__name__}") from error


def _load(path: Path) -> tuple[Any, Any, bool]:
    """The network in f32, its tokenizer if it has one, and whether it can generate."""
    where: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    how: dict[str, Any] = {"dtype": torch.float32, "attn_implementation": "eager"}
    folder = path if path.is_dir() else path.absolute().parent
    if not path.is_dir():
        require("gguf")
        where["gguf_file"] = path.name
        # Otherwise it would download kernels.
        how["quantization_config"] = transformers.GgufConfig(dequantize=True)
    config = transformers.AutoConfig.from_pretrained(folder, **where)
    if config.is_encoder_decoder:
        raise Error("it is an encoder-decoder; examples/encoder_decoder.py shows how to run one")
    if path.is_dir() and getattr(config, "quantization_config", None):
        raise Error(
            "its weights are quantized for another engine; use the original, or a GGUF file"
        )
    generates = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and (
        type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING
        or getattr(config, "is_decoder", False)
    )
    kind = transformers.AutoModelForCausalLM if generates else transformers.AutoModel
    network, loading = kind.from_pretrained(folder, output_loading_info=True, **where, **how)
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise Error(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
    has_tokenizer = not path.is_dir() or any([*path.glob("tokenizer*"), *path.glob("vocab*")])
    tokenizer = (
        transformers.AutoTokenizer.from_pretrained(folder, **where) if has_tokenizer else None
    )
    return network.eval().requires_grad_(False), tokenizer, generates


def _fix_context(network: Any) -> int:
    """Some rotary embeddings change in a long text. The context ends before they do."""
    config = network.config.get_text_config()
    stated = (getattr(config, name, None) or 0 for name in _CONTEXT_NAMES)
    context = next((each for each in stated if each > 0), _USUAL_CONTEXT)
    for module in network.modules():
        if getattr(module, "rope_type", None) in ("dynamic", "longrope"):
            original = config.rope_parameters.get("original_max_position_embeddings", context)
            context, module.rope_type = min(context, original), "default"
    return min(context, _LONGEST_CONTEXT)


def _pooling_of(path: Path) -> Any:
    """As sentence-transformers records it."""
    file = path / "1_Pooling/config.json"
    settings = json.loads(file.read_bytes()) if file.is_file() else {}
    for pooling, word in (("first", "cls"), ("last", "lasttoken")):
        flags = (settings.get(f"pooling_mode_{word}{end}") for end in ("", "_token"))
        if settings.get("pooling_mode") == word or any(flags):
            return pooling
    return "mean"


def _describe(network: Any, tokenizer: Any, **fields: Any) -> Description:
    generation = getattr(network, "generation_config", None)
    stated = generation.to_diff_dict() if generation else {}
    ends = stated.get("eos_token_id", [])
    ends = [*(ends if isinstance(ends, list) else [ends]), getattr(tokenizer, "eos_token_id", None)]
    template = getattr(tokenizer, "chat_template", None)
    named = tokenizer.special_tokens_map if tokenizer else {}
    return Description(
        vocabulary=network.get_input_embeddings().num_embeddings,
        ends=sorted({each for each in ends if each is not None}),
        sampling={name: stated[name] for name in _SAMPLING if stated.get(name) is not None},
        chat_template=template.get("default") if isinstance(template, dict) else template,
        named_tokens={name: token for name, token in named.items() if isinstance(token, str)},
        **fields,
    )


def _export(
    network: Any, name: str, context: int, generates: bool, kv_cache: str | None
) -> Exported:
    """With the best cache that it can have."""
    unpaged = "it only embeds text"
    if generates:
        try:
            layers = survey(network, context)
        except Unsuitable as reason:
            unpaged = str(reason)
        else:
            dtype = KV_CACHE_TYPES[kv_cache or "f32"]
            return Exported("paged", networks.export_paged(network, layers, dtype), context)
    if kv_cache:
        raise Error(f"'{name}' has no paged KV cache whose type can be chosen, because {unpaged}")
    if not generates:
        return Exported("encoder", networks.export_whole(network, context, False), context)
    try:
        return export_with_own_cache(network, context)
    except Unsuitable as reason:
        if not predicts_from_last_token(network):
            raise Error(f"'{name}' does not predict a token from the one before it") from None
        message = f"{name} gets no KV cache and will be slow, because {unpaged}, and {reason}"
        warnings.warn(message, stacklevel=3)
    return Exported("whole", networks.export_whole(network, context, True), context)


def convert(
    path: Path, name: str, *, kv_cache: str | None, targets: list[str], **options: Any
) -> Bundle:
    """`path` is a folder or a GGUF file, and `options` are those of `ingot.compile`."""
    with _explained(f"load '{name}'"):
        network, tokenizer, generates = _load(path)
        context, pooling = _fix_context(network), _pooling_of(path)
        if tokenizer and not generates:
            context = min(context, tokenizer.model_max_length)
        text = tokenizer.backend_tokenizer.to_str() if tokenizer else None

    with Progress(f"compiling {name}") as progress, tempfile.TemporaryDirectory() as folder:
        progress.show("tracing")
        with _explained(f"export '{name}'"), torch.no_grad():
            kind, program, context = _export(network, name, context, generates, kv_cache)
            if pattern := _STATES.get(kind):
                options["state"] = {pattern: pattern}
            progress.show("lowering")
            source = write_program(program, Path(folder), stored_weights.encoder_for(path))
        description = _describe(
            network,
            tokenizer,
            name=name,
            kind=kind,
            context=context,
            targets=targets,
            pooling=pooling,
            rounds_activations=options.get("precision") in ("fast", "bf16")
            or options.get("quantize") == "w8a8",
        )
        del network, program
        progress.show("generating code")
        model = compile(source, target=targets, cache=False, **options)
    return Bundle(description, model._instance.file, text)
