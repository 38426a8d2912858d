"""Small checkpoints of `transformers` with random weights, and a token for each byte."""

import tokenizers
import torch
import transformers
from tokenizers import decoders, pre_tokenizers

CONTROL = ["<|end|>", "<|user|>", "<|assistant|>", "<|system|>"]
TEMPLATE = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content | trim }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
SIZES = {"vocab_size": 260, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "rotary_dim": 8}
SIZES |= {"max_position_embeddings": 1024, "sliding_window": 20, "initializer_range": 0.2}
SIZES |= {"num_local_experts": 4, "num_experts": 4, "num_experts_per_tok": 2}
SIZES |= {"moe_intermediate_size": 32, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}


def tokenizer():
    pieces = [*CONTROL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    # A GGUF file needs a merge, so `th` takes the place of the byte 0xff, which UTF-8 never has.
    pieces[pieces.index("ÿ")] = "th"
    ids = {piece: i for i, piece in enumerate(pieces)}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(ids, [("t", "h")]))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(CONTROL)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token=CONTROL[0], chat_template=TEMPLATE
    )


def save(folder, architecture, **changes):
    """Returns the network."""
    torch.manual_seed(0)
    usual = transformers.AutoConfig.for_model(architecture)
    sizes = {
        name: size
        for name, size in SIZES.items()
        if hasattr(usual, name) and not isinstance(getattr(type(usual), name, None), property)
    }
    config = transformers.AutoConfig.for_model(architecture, **sizes | changes)
    network = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    network.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return network.eval().requires_grad_(False)
