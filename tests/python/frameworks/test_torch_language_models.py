"""`LanguageModel` from checkpoints and GGUF files, against `transformers`."""

import json
from concurrent.futures import ThreadPoolExecutor

import decoders
import gguf
import ingot
import numpy as np
import pytest
import tiny_models
import torch
import transformers
from ingot.torch_ops import paged_attention, write_pages

PROMPT = torch.randint(4, 260, (45,), generator=torch.Generator().manual_seed(0)).tolist()
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def error_of(lm, network, count=30):
    """The largest in the log-probabilities of its greedy tokens, and whether they are greedy."""
    tokens = list(lm.tokens(PROMPT, max_tokens=count, temperature=0, ignore_end=True, logprobs=0))
    ids = [token.id for token in tokens]
    expected = network(torch.tensor([PROMPT + ids])).logits[0, len(PROMPT) - 1 : -1].log_softmax(-1)
    error = np.abs(expected[range(count), ids].detach().numpy() - [x.logprob for x in tokens]).max()
    return error, expected.argmax(-1).tolist() == ids


def assert_agree(lm, network, count=30):
    error, is_greedy = error_of(lm, network, count)
    assert is_greedy and error < 1e-4


@pytest.mark.parametrize(
    "architecture",
    [
        "llama",
        "qwen2",
        "qwen3",
        "gemma2",
        "gemma3_text",
        "mistral",
        "gpt2",
        "mixtral",
        "qwen3_moe",
        "phi3",
        "gpt_neox",
    ],
)
@pytest.mark.filterwarnings("error:.*no KV cache")
def test_greedy_tokens_are_those_of_transformers(tmp_path, architecture):
    network = tiny_models.save(tmp_path / "model", architecture)
    assert_agree(ingot.LanguageModel(tmp_path / "model"), network)


LFM2 = {"layer_types": ["conv", "full_attention"]}
JAMBA = {"attn_layer_period": 2, "attn_layer_offset": 1}
XLSTM = {"hidden_size": 128, "embedding_dim": 128, "num_blocks": 2, "num_heads": 2}
# With so many heads, no two keys tie for the last of the 8 places.
SPARSE = {"index_topk": 8, "index_n_heads": 32, "index_head_dim": 32, "num_key_value_heads": 4}
SPARSE |= {"kv_lora_rank": 16, "q_lora_rank": 16, "qk_rope_head_dim": 16, "qk_nope_head_dim": 16}


@pytest.mark.parametrize(
    ("architecture", "changes", "kind", "reason"),
    [
        ("bloom", {}, "cached", "does not let its attention be replaced"),
        ("gpt_oss", {}, "cached", "takes `s_aux`"),
        ("lfm2", LFM2, "cached", "other state"),
        ("mamba", {}, "serial", "does not let its attention be replaced"),
        ("jamba", JAMBA, "serial", "because"),
        ("xlstm", XLSTM, "serial", "because"),
        ("recurrent_gemma", {"num_hidden_layers": 3, "lru_width": 64}, "serial", "because"),
        ("deepseek_v32", SPARSE, "serial", "mask of its own"),
    ],
)
@pytest.mark.filterwarnings("error:.*no KV cache")
def test_a_network_that_cannot_be_paged_keeps_its_own_cache(
    tmp_path, architecture, changes, kind, reason
):
    network = tiny_models.save(tmp_path / "model", architecture, **changes)
    ingot.LanguageModel(tmp_path / "model").save(tmp_path / "saved")
    lm = ingot.LanguageModel(tmp_path / "saved")
    assert lm._description.kind == kind
    assert_agree(lm, network)
    with pytest.raises(ingot.Error, match=reason):
        ingot.LanguageModel(tmp_path / "model", kv_cache="f16")


@pytest.mark.parametrize(("architecture", "changes"), [("lfm2", LFM2), ("jamba", JAMBA)])
def test_texts_with_their_own_caches_run_together_and_go_on(tmp_path, architecture, changes):
    network = tiny_models.save(tmp_path / "model", architecture, **changes)
    lm = ingot.LanguageModel(tmp_path / "model", cache_tokens=2048)

    def greedy(prompt):
        return [x.id for x in lm.tokens(prompt, max_tokens=6, temperature=0, ignore_end=True)]

    def is_greedy(prompt, answer):
        logits = network(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
        return logits.argmax(-1).tolist() == answer

    prompts = [PROMPT[:1], PROMPT[:9], PROMPT[3:], PROMPT * 13]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(is_greedy, prompts, pool.map(greedy, prompts)))
    assert lm._engine.max_batch == 2
    longer = [*PROMPT, *greedy(PROMPT), 7, 8]
    before = lm._engine.totals.reused_tokens
    assert is_greedy(longer, greedy(longer))
    assert lm._engine.totals.reused_tokens - before == len(PROMPT) + 5
    # The state has read beyond this one's end.
    assert is_greedy(longer, greedy(longer))


def test_a_state_starts_from_the_values_that_the_network_gives_it(tmp_path):
    network = tiny_models.save(tmp_path / "model", "rwkv", attention_hidden_size=64)
    # RWKV's running maximum starts far below 0. From 0, keys this low would give 0 / 0.
    network.rwkv.blocks[0].attention.time_first.fill_(-200)
    network.save_pretrained(tmp_path / "model")
    assert_agree(ingot.LanguageModel(tmp_path / "model"), network)


def test_a_network_that_fills_in_a_blank_is_refused(tmp_path):
    sizes = {"d_model": 64, "d_head": 16, "d_inner": 96, "n_head": 4, "n_layer": 2}
    tiny_models.save(tmp_path / "model", "xlnet", **sizes)
    with pytest.raises(ingot.Error, match="does not predict a token from the one before"):
        ingot.LanguageModel(tmp_path / "model")


def test_a_network_with_no_cache_is_right_and_says_why(tmp_path):
    network = tiny_models.save(tmp_path / "model", "openai-gpt")
    with pytest.warns(UserWarning, match="attention be replaced, and it has other state"):
        assert_agree(ingot.LanguageModel(tmp_path / "model"), network)


@pytest.mark.parametrize("device", ["vulkan", "webgpu", "metal", "cuda", "hip"])
def test_it_generates_on_each_gpu(tmp_path, device):
    network = tiny_models.save(tmp_path / "model", "mixtral", num_hidden_layers=1)
    assert_agree(ingot.LanguageModel(tmp_path / "model", device=device), network, 22)


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [
        ({"kv_cache": "f16"}, 1e-5, 0.01),
        ({"kv_cache": "int8"}, 1e-3, 0.15),
        ({"quantize": "int8"}, 1e-3, 0.2),
        ({"quantize": "w8a8"}, 1e-3, 0.4),
        ({"quantize": "int4"}, 0.05, 2),
    ],
    ids=str,
)
def test_fewer_bits_cost_a_little(tmp_path, options, least, most):
    network = tiny_models.save(tmp_path / "model", "llama", initializer_range=0.1)
    assert least < error_of(ingot.LanguageModel(tmp_path / "model", **options), network)[0] < most


@pytest.mark.parametrize(("quantize", "bytes_for_each"), [(None, 4), ("int8", 1), ("int4", 1)])
def test_tied_weights_are_stored_once(tmp_path, quantize, bytes_for_each):
    tiny_models.save(tmp_path / "model", "llama", vocab_size=40_000, tie_word_embeddings=True)
    ingot.LanguageModel(tmp_path / "model", quantize=quantize).save(tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 1.4 * 40_000 * 64 * bytes_for_each


def random_blocks(x, kind):
    """`gguf` cannot quantize to K formats, but any bytes with small scales are valid."""
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    if not kind.name.endswith("_K"):
        return gguf.quantize(x, kind)
    blocks = np.random.default_rng(x.size).integers(0, 256, (x.size // elements, size), np.uint8)
    places, scale = ([size - 2], 4e-5) if kind.name == "Q6_K" else ([0, 2], 2e-4)
    for place in places:
        blocks[:, place : place + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks.reshape(len(x), -1)


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K"])
def test_a_gguf_file_keeps_its_blocks(tmp_path, name):
    sizes = {
        "hidden_size": 256,
        "intermediate_size": 2048,
        "head_dim": 64,
        "initializer_range": 0.05,
    }
    tiny_models.save(tmp_path / "model", "llama", tie_word_embeddings=True, **sizes)
    kind = gguf.GGMLQuantizationType[name]
    decoders.write_gguf(tmp_path / "model", tmp_path / "model.gguf", kind, random_blocks)
    network = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path,
        gguf_file="model.gguf",
        quantization_config=transformers.GgufConfig(dequantize=True),
    )
    lm = ingot.LanguageModel(tmp_path / "model.gguf")
    assert_agree(lm, network)
    with pytest.raises(ingot.Error, match="a file of the source model"):
        lm.save(tmp_path / "model.gguf")
    lm.save(tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 2.1 * (tmp_path / "model.gguf").stat().st_size


def test_the_second_start_is_from_the_cache_until_a_file_changes(tmp_path, monkeypatch):
    network = tiny_models.save(tmp_path / "model", "llama")
    ingot.LanguageModel(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr("ingot._text.convert.convert", None)
        assert_agree(ingot.LanguageModel(tmp_path / "model"), network)
    network = tiny_models.save(tmp_path / "model", "llama", initializer_range=0.3)
    assert_agree(ingot.LanguageModel(tmp_path / "model"), network)


def test_no_code_of_a_repository_runs(tmp_path):
    tiny_models.save(tmp_path / "model", "llama")
    (tmp_path / "model/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "model/config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    with pytest.raises(ingot.Error, match="Ingot never runs"):
        ingot.LanguageModel(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_a_template_stays_in_its_sandbox(tmp_path):
    tiny_models.save(tmp_path / "model", "llama", num_hidden_layers=1)
    (tmp_path / "model/chat_template.jinja").write_text("{{ messages.__class__.__mro__ }}")
    with pytest.raises(ValueError, match="unsafe"):
        ingot.LanguageModel(tmp_path / "model").chat([{"role": "user", "content": "a"}])


def test_missing_weights_are_not_made_up(tmp_path):
    tiny_models.save(tmp_path / "model", "llama")
    config = json.loads((tmp_path / "model/config.json").read_text()) | {"num_hidden_layers": 3}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    with pytest.raises(ingot.Error, match="lacks 9 of its weights"):
        ingot.LanguageModel(tmp_path / "model")


@pytest.mark.parametrize("count", [1, 3, 20])
def test_the_paged_ops_agree_with_eager_mode_and_read_nothing_stale(count):
    class Attend(torch.nn.Module):
        def forward(self, query, new, keys, values, table, lengths):
            keys = write_pages(keys, 3, new, table, lengths)
            values = write_pages(values, 2, new + 1, table, lengths)
            return paged_attention(query, keys, values, table, lengths, 0.3, 4.0, 25)

    table, lengths = torch.tensor([[4, 0, 2], [1, 3, -7]]), torch.tensor([41, 21])
    keys, values = torch.randn(5, 2, 8, 16), torch.randn(5, 2, 16, 8)
    keys[2, :, :, 9:] = values[2, :, 9:] = keys[3, :, :, 5:] = values[3, :, 5:] = torch.nan
    inputs = torch.randn(2, 6, count, 8), torch.randn(2, 2, count, 8), keys, values, table, lengths
    model = ingot.compile(torch.export.export(Attend(), inputs))
    torch.testing.assert_close(torch.from_dlpack(model(*inputs)), Attend()(*inputs))
    with pytest.raises(ingot.Error, match="out of range"):
        model(*inputs[:-1], torch.tensor([41, 33]))


def test_a_chat_from_a_name_is_that_of_transformers():
    messages = [{"role": "user", "content": "Why is the sky blue? Answer with an emoji 🌊."}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    tokens = network.generate(**inputs, max_new_tokens=40, do_sample=False)
    expected = tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    assert (
        "".join(ingot.LanguageModel(SMOLLM2).chat(messages, temperature=0, max_tokens=40))
        == expected
    )


def test_an_encoder_embeds():
    name, text = "sentence-transformers/all-MiniLM-L6-v2", "Knead the dough, and let it rise ☃."
    inputs = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    mean = (
        transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[0].mean(0).detach()
    )
    lm = ingot.LanguageModel(name)
    np.testing.assert_allclose(lm.embed(text), mean / mean.norm(), atol=1e-5)
    with pytest.raises(ValueError, match="only embeds"):
        lm.generate(text)
