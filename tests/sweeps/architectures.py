"""Each architecture of `transformers` and `timm`, small and with random weights.

It is exported with dynamic sizes, and compared with eager mode at another shape.
"""

import contextlib
import inspect

import ingot
import ingot._torch.export
import timm
import torch
import transformers
from sweep import Verdict, attempt, run
from torch.export import Dim
from torch.utils._pytree import tree_leaves
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

MOST_WEIGHTS = 30_000_000
SIZES = {
    32: "hidden_size d_model n_embd dim embedding_size emb_dim hidden_dim word_embed_proj_dim",
    48: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size",
    2: "num_hidden_layers encoder_layers decoder_layers num_decoder_layers num_experts_per_tok",
    4: "num_attention_heads num_key_value_heads encoder_attention_heads decoder_attention_heads "
    "num_local_experts num_experts n_routed_experts",
    8: "head_dim d_kv rotary_dim",
    128: "vocab_size",
    1: "pad_token_id bos_token_id eos_token_id n_group topk_group",
}
SIZES = {name: size for size, names in SIZES.items() for name in names.split()}


def leaves_of(tree):
    return [torch.as_tensor(leaf) for leaf in tree_leaves(tree) if leaf is not None]


def small_config(kind):
    usual = transformers.AutoConfig.for_model(kind)
    if usual.sub_configs:
        raise Verdict("skipped", "it is made of other architectures")
    sizes = {
        name: size
        for name, size in SIZES.items()
        if isinstance(getattr(usual, name, None), int)
        and not isinstance(getattr(type(usual), name, None), property)
    }
    return transformers.AutoConfig.for_model(kind, **sizes, use_cache=False)


def from_transformers(kind):
    """A function that makes the network, and one that makes inputs of a batch size and a length."""
    config = small_config(kind)

    def inputs(network, batch, length):
        if network.main_input_name == "pixel_values":
            size = getattr(config, "image_size", None) or 64
            sizes = size if isinstance(size, list | tuple) else (size, size)
            return {"pixel_values": torch.randn(batch, getattr(config, "num_channels", 3), *sizes)}
        if network.main_input_name == "input_values":
            return {"input_values": torch.randn(batch, 400 * length)}
        mask = torch.arange(length) < length - torch.arange(batch)[:, None]
        given = {"input_ids": torch.randint(3, 99, mask.shape), "attention_mask": mask.long()}
        given["decoder_input_ids"] = torch.randint(3, 99, (batch, length + 3))
        return {
            k: v for k, v in given.items() if k in inspect.signature(network.forward).parameters
        }

    return lambda: transformers.AutoModel.from_config(config), inputs


def from_timm(family):
    """The smallest of the first few that it lists under a name for small models."""

    def weights(name):
        with torch.device("meta"), contextlib.suppress(Exception):
            return sum(x.numel() for x in timm.create_model(name).parameters())
        return MOST_WEIGHTS + 1

    marks = ("zepto", "atto", "pico", "nano", "xxs", "xs", "tiny", "ti", "0", "small", "s")
    names = sorted(timm.list_models(module=family), key=lambda n: [m not in n for m in marks])
    name = min(names[:3], key=weights)

    def inputs(network, batch, _):
        config = network.pretrained_cfg
        sizes = config["input_size"] if config.get("fixed_input_size") else (3, 224, 224)
        return {"x": torch.randn(batch, *sizes)}

    return lambda: timm.create_model(name), inputs


def prepare(name):
    library, kind = name.split("/")
    make, inputs = from_timm(kind) if library == "timm" else from_transformers(kind)
    with torch.device("meta"):
        if sum(x.numel() for x in make().parameters()) > MOST_WEIGHTS:
            raise Verdict("skipped", "it cannot be made small")
    network = make().eval()
    # Some start as zeros, which would hide whole branches.
    for weight in network.parameters():
        if weight.is_floating_point() and not weight.any():
            weight.normal_(std=0.05)
    example, other = inputs(network, 2, 9), inputs(network, 3, 14)
    axes = {
        key: [
            Dim.AUTO if a != b else Dim.STATIC
            for a, b in zip(x.shape, other[key].shape, strict=True)
        ]
        for key, x in example.items()
    }
    program = torch.export.export(network, (), example, dynamic_shapes=axes)
    expected = leaves_of(network(**other))
    # A program that assumes the example's sizes, or draws random numbers, cannot be judged.
    torch.testing.assert_close(leaves_of(program.module()(**other)), expected, equal_nan=True)
    return program, other, expected


@torch.no_grad()
def judge(name, announce):
    program, inputs, expected = attempt("skipped", lambda: prepare(name))
    announce()
    results = attempt("refused", lambda: ingot.compile(program, threads=1)(**inputs))

    def compare():
        listed = results if isinstance(results, tuple) else [results]
        for ours, theirs in zip(listed, expected, strict=True):
            scale = theirs.double().nan_to_num(0, 0, 0).abs().max().item() if theirs.numel() else 0
            torch.testing.assert_close(
                torch.as_tensor(ours), theirs, rtol=0, atol=1e-4 * scale, equal_nan=True
            )

    attempt("wrong", compare)
    return "matches"


if __name__ == "__main__":
    # The first export imports much, which the cases' processes then inherit.
    ingot.compile(
        transformers.BertModel(small_config("bert")).eval(),
        torch.ones(1, 2, dtype=torch.int64),
        cache=False,
    )
    NAMES = [f"transformers/{kind}" for kind in MODEL_MAPPING_NAMES]
    NAMES += [f"timm/{family}" for family in timm.list_modules()]
    run(NAMES, judge, ("matches",), 0.98)
