"""Language models with a KV cache, exported as Hugging Face's Optimum exports them.

The inputs are `input_ids`, `attention_mask`, `position_ids`, and `past_key_values.N.key` and
`.value` for each layer. The results are `logits`, and `present.N.key` and `.value`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catalog
import numpy as np
import onnxruntime
import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache


class WithCache(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer][:, :, :0], past[2 * layer + 1][:, :, :0], layer)
            cache.layers[layer].keys = past[2 * layer]
            cache.layers[layer].values = past[2 * layer + 1]
        result = self.model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def export(repository: str, path: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(
        repository, dtype=torch.float32, attn_implementation="eager"
    )
    config, past, length = model.config, 5, 3
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = config.hidden_size // config.num_attention_heads
    parts = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (2, length)),
        "attention_mask": torch.ones(2, past + length, dtype=torch.int64),
        "position_ids": torch.arange(past, past + length).repeat(2, 1),
    } | {f"past_key_values.{part}": torch.randn(2, heads, past, depth) for part in parts}
    axes = {name: {0: "batch", 1: "length"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    for part in parts:
        axes[f"past_key_values.{part}"] = {0: "batch", 2: "past"}
        axes[f"present.{part}"] = {0: "batch", 2: "total"}
    network = WithCache(model).eval()
    with torch.no_grad():
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["logits", *(f"present.{part}" for part in parts)],
            dynamic_axes=axes,
            opset_version=18,
            dynamo=False,
        )
        # Tracing can freeze a size, so the export is checked on other sizes than it saw.
        prompt = catalog.prompt(7)
        expected = model(torch.from_numpy(prompt["input_ids"])).logits.numpy()
    session = onnxruntime.InferenceSession(path)
    empty = {name: np.zeros((1, heads, 0, depth), np.float32) for name in list(inputs)[3:]}
    exported = session.run(["logits"], prompt | empty)[0]
    if catalog.relative_error(exported, expected) > catalog.TOLERANCE:
        raise RuntimeError(f"{path.name} as exported differs from its network")


def write_gguf(
    source: str | Path, path: Path, kind: Any = None, quantize: Callable[..., Any] | None = None
) -> None:
    """A Llama model, from a repository or a folder, as `llama-quantize` writes Q4_0: tied
    embeddings have 8 bits. With a `kind`, every matrix is of that type.
    """
    import gguf
    from safetensors.torch import load_file

    patterns = ["config.json", "tokenizer*", "model.safetensors"]
    folder = Path(
        source if isinstance(source, Path) else snapshot_download(source, allow_patterns=patterns)
    )
    config = AutoConfig.from_pretrained(folder).to_dict()
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    layers = config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(AutoTokenizer.from_pretrained(folder).chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    depth = config["hidden_size"] // config["num_attention_heads"]
    types = gguf.GGMLQuantizationType
    for key, tensor in load_file(folder / "model.safetensors").items():
        x = tensor.float().numpy()
        # llama.cpp rotates neighbouring features, where `transformers` rotates a head's two halves.
        if key.endswith(("q_proj.weight", "k_proj.weight")):
            x = x.reshape(-1, 2, depth // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        name = names.get_name(key, try_suffixes=(".weight",)) or key
        if x.ndim == 2:
            own = kind or (types.Q8_0 if name.startswith("token_embd") else types.Q4_0)
            writer.add_tensor(name, (quantize or gguf.quantize)(x, own), raw_dtype=own)
        else:
            writer.add_tensor(name, x)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
