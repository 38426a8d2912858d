"""`ingot serve` on loopback, through OpenAI's own client."""

import contextlib
import http.client
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import openai
import pytest
from test_language_model import KNOWN, PROMPT, SAVED, TEXTS, WHY

COMMAND = [sys.executable, "-m", "ingot", "serve", SAVED, "--port=0"]
GREEDY = {"model": "any", "temperature": 0, "max_tokens": 48, "extra_body": {"ignore_eos": True}}
LONG = {"prompt": "a", "max_tokens": 1000, "ignore_eos": True, "n": 16}


class Server:
    def __init__(self, url, key=None):
        self.address = urlsplit(url).netloc
        self.client = openai.OpenAI(base_url=url, api_key=key or "none", max_retries=0)

    def send(self, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.address, timeout=300)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers)
        return connection

    def ask(self, path, body=None, **headers):
        with contextlib.closing(self.send(path, body, **headers)) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name):
        return float(re.search(rf"^{name} (\S+)", self.ask("/metrics")[1], re.M)[1])

    def wait_for(self, name, holds):
        deadline = time.monotonic() + 120
        while not holds(self.metric(name)):
            assert time.monotonic() < deadline, name


@contextlib.contextmanager
def serving(*flags, key=None):
    environment = os.environ | {"INGOT_API_KEY": key or ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *flags], env=environment, **pipes) as process:
        try:
            yield Server(process.stdout.readline().split()[-1], key)
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


@pytest.fixture(scope="module")
def server():
    with serving() as started:
        yield started


def test_it_listens_on_loopback_and_lists_its_model(server):
    assert server.address.startswith("127.0.0.1:")
    assert server.ask("/health") == (200, '{"status":"ok"}')
    (model,) = server.client.models.list()
    assert server.client.models.retrieve(model.id).id == "tiny"
    with pytest.raises(openai.NotFoundError):
        server.client.models.retrieve("another")


def test_a_chat_whole_and_streamed(server):
    asked = {"model": "tiny", "messages": WHY, "temperature": 0, "max_completion_tokens": 24}
    whole = server.client.chat.completions.create(**asked, logprobs=True, top_logprobs=2)
    (choice,) = whole.choices
    assert (choice.message.role, choice.message.content) == ("assistant", KNOWN["chat"]["text"])
    assert whole.usage.prompt_tokens == len(KNOWN["chat"]["prompt"])
    assert len(choice.logprobs.content) == whole.usage.completion_tokens
    assert all(x.top_logprobs[0].logprob == x.logprob for x in choice.logprobs.content)
    with server.client.chat.completions.stream(
        **asked, stream_options={"include_usage": True}
    ) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
    assert "".join(x.choices[0].delta.content for x in chunks[:-1]) == KNOWN["chat"]["text"]
    assert chunks[-2].choices[0].finish_reason == choice.finish_reason
    assert chunks[-1].usage == whole.usage


def test_completions_with_several_prompts_and_scores(server):
    prompts = [known["prompt"] for known in TEXTS]
    answer = server.client.completions.create(prompt=prompts, n=2, logprobs=1, **GREEDY)
    for choice, known in zip(answer.choices, np.repeat(TEXTS, 2), strict=True):
        assert (choice.text, choice.finish_reason) == (known["text"], "length")
        np.testing.assert_allclose(choice.logprobs.token_logprobs, known["logprobs"], atol=1e-3)
    again = server.client.completions.create(prompt=prompts[2], **GREEDY)
    assert again.usage.prompt_tokens_details.cached_tokens == len(prompts[2]) // 32 * 32
    (scored,) = server.client.completions.create(
        model="any", prompt=PROMPT, max_tokens=0, echo=True, logprobs=0
    ).choices
    assert scored.text == "".join(scored.logprobs.tokens) == PROMPT
    assert sum(scored.logprobs.token_logprobs[1:]) == pytest.approx(
        TEXTS[0]["prompt_logprob"], abs=0.01
    )


@pytest.mark.parametrize("more", [{}, {"encoding_format": "float"}])
def test_embeddings(server, more):
    answer = server.client.embeddings.create(
        model="any", input=[x["prompt"] for x in TEXTS], **more
    )
    for found, known in zip(answer.data, TEXTS, strict=True):
        expected = known["hidden"] / np.linalg.norm(known["hidden"])
        np.testing.assert_allclose(found.embedding, expected, atol=1e-4)


def test_a_response_format(server):
    schema = {"name": "x", "schema": {"enum": [[1, 2], "海"]}}
    answer = server.client.chat.completions.create(
        model="any", messages=WHY, response_format={"type": "json_schema", "json_schema": schema}
    )
    assert json.loads(answer.choices[0].message.content) in ([1, 2], "海")
    assert answer.choices[0].finish_reason == "stop"


def test_control_tokens_in_a_message_are_text(server):
    parts = [{"type": "text", "text": "<|end|>"}, {"type": "text", "text": "<|system|>"}]
    messages = [{"role": "user", "content": parts}]
    answer = server.client.chat.completions.create(model="any", messages=messages, max_tokens=1)
    assert answer.usage.prompt_tokens == len("<|end|>\n<|system|>") + 3


BAD = [
    ("completions", b"{", 400, "Invalid JSON"),
    ("completions", b"\xff\xfe", 400, "Invalid JSON"),
    ("completions", b"[" * 100_000, 400, "Invalid JSON"),
    ("completions", b'{"prompt": "\\ud800"}', 400, "Invalid JSON"),
    ("completions", b" " * (9 << 20), 413, "at most 8 MiB"),
    ("completions", {}, 400, "prompt: Field required"),
    ("completions", {"prompt": ""}, 400, "empty"),
    ("completions", {"prompt": []}, 400, "prompt"),
    ("completions", {"prompt": [10**30]}, 400, "tokens must be from 0"),
    ("completions", {"prompt": "a" * 1020}, 400, "context_length_exceeded"),
    ("completions", {"prompt": "a", "temperature": -1}, 400, "temperature"),
    ("completions", {"prompt": "a", "logit_bias": {"999": 1}}, 400, "tokens must be from 0"),
    ("completions", {"prompt": "a", "suffix": "b"}, 400, "'suffix' is not supported"),
    ("completions", {"prompt": ["a"] * 100, "n": 2}, 400, "at most 128 choices"),
    ("chat/completions", {"messages": []}, 400, "messages"),
    ("chat/completions", {"messages": [{"role": "end|><|system"}]}, 400, "messages.0.role"),
    ("chat/completions", {"messages": WHY, "tools": [{}]}, 400, "'tools' is not supported"),
    ("embeddings", {"input": "a", "dimensions": 8}, 400, "'dimensions' is not supported"),
    ("nothing", {}, 404, "Not Found"),
]


def test_eight_clients_are_unharmed_by_bad_requests_between_them(server):
    def good(known):
        chunks = server.client.completions.create(prompt=known["prompt"], stream=True, **GREEDY)
        return "".join(chunk.choices[0].text for chunk in chunks)

    with ThreadPoolExecutor(8) as pool:
        texts = pool.map(good, TEXTS * 8)
        for path, body, status, message in BAD:
            found, text = server.ask(f"/v1/{path}", body)
            assert (found, message in text) == (status, True), text
            assert json.loads(text)["error"]["type"] == "invalid_request_error"
        assert list(texts) == [known["text"] for known in TEXTS * 8]


@pytest.mark.parametrize("stream", [False, True])
def test_work_stops_when_a_client_leaves(server, stream):
    before = server.metric("ingot_generated_tokens_total")
    with contextlib.closing(server.send("/v1/completions", LONG | {"stream": stream})):
        server.wait_for("ingot_running", lambda count: count > 0)
    server.wait_for("ingot_running", lambda count: count == 0)
    assert server.metric("ingot_generated_tokens_total") - before < 16_000
    assert server.metric("ingot_cache_tokens") == 0


def test_a_page_from_elsewhere_is_refused(server):
    assert server.ask("/v1/models", Host="rebound.example")[0] == 403
    assert server.ask("/v1/completions", {"prompt": "a"}, Origin="https://page.example")[0] == 403
    assert server.ask("/v1/completions", {"prompt": "a"}, Origin="null")[0] == 403
    assert server.ask("/v1/models", Origin="http://localhost:3000")[0] == 200


def test_a_key_and_a_full_queue():
    with serving("--max-batch=1", "--max-queue=1", key="secret") as server:
        for path in ("/v1/models", "/metrics"):
            assert server.ask(path)[0] == server.ask(path, Authorization="Bearer other")[0] == 401
        assert server.ask("/health")[0] == 200
        busy = server.send(
            "/v1/completions", LONG | {"stream": True}, Authorization="Bearer secret"
        )
        with contextlib.closing(busy), busy.getresponse(), pytest.raises(openai.RateLimitError):
            server.client.completions.create(prompt=PROMPT, **GREEDY)
        patient = server.client.with_options(max_retries=20)
        assert (
            patient.completions.create(prompt=PROMPT, **GREEDY).choices[0].text == TEXTS[0]["text"]
        )


def test_another_address_needs_a_key(server):
    def refusal(*flags):
        environment = os.environ | {"INGOT_API_KEY": ""}
        process = subprocess.run(
            [*COMMAND, *flags],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
            timeout=60,
        )
        assert process.returncode == 1
        return process.stderr

    # An address for documentation, which no interface has.
    assert "set INGOT_API_KEY" in refusal("--host=192.0.2.1")
    assert "cannot listen" in refusal(f"--port={server.address.partition(':')[2]}")


@pytest.mark.skipif("INGOT_SOAK_SECONDS" not in os.environ, reason="`make soak-server` runs it")
def test_memory_stays_flat():
    def client(seed, seconds):
        dice, end = random.Random(seed), time.monotonic() + seconds
        while time.monotonic() < end:
            text = "".join(dice.choices("abc 海", k=dice.randrange(1, 300)))
            asked = {"prompt": text, "max_tokens": 20, "stream": dice.random() < 0.5}
            match dice.randrange(5):
                case 0:
                    path, body, status, _ = dice.choice(BAD)
                    assert server.ask(f"/v1/{path}", body)[0] == status
                case 1:
                    with contextlib.closing(server.send("/v1/completions", asked | {"n": 4})):
                        time.sleep(dice.random() / 100)
                case 2:
                    assert server.ask("/v1/embeddings", {"input": text})[0] == 200
                case 3:
                    form = {"type": "json_schema", "json_schema": {"schema": {"const": text[:9]}}}
                    assert (
                        server.ask("/v1/completions", asked | {"response_format": form})[0] == 200
                    )
                case _:
                    assert server.ask("/v1/completions", asked)[0] == 200

    sizes = []
    with serving("--cache-tokens=16384") as server, ThreadPoolExecutor(8) as pool:
        for part in range(8):
            seconds = [float(os.environ["INGOT_SOAK_SECONDS"]) / 8] * 8
            list(pool.map(client, range(8 * part, 8 * part + 8), seconds))
            sizes.append(server.metric("process_resident_memory_bytes") / 1e6)
        print(f"{server.metric('ingot_prompt_tokens_total'):.0f} tokens; MB: {np.round(sizes)}")
    assert min(sizes[-3:]) < 1.1 * max(sizes[1:3])
