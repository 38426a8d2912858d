"""The Ray examples, on the local clusters that they start."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import openai

EXAMPLE = Path(__file__).parents[3] / "examples/ray_batches.py"


def test_two_workers_read_every_digit_and_keep_to_loopback(tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect", "-o", tmp_path / "calls"]
    text = subprocess.check_output([*trace, sys.executable, EXAMPLE], text=True)
    assert "2 workers read 20000 of 20000 digits right" in text
    pattern = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"'
    addresses = set(re.findall(pattern, (tmp_path / "calls").read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_replicas_answer_as_the_model_alone():
    data = Path(__file__).parents[1] / "data"
    known = json.loads((data / "language-model-1.json").read_text())["texts"][0]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, EXAMPLE.with_name("ray_serve.py"), data / "language-model-1.ingot"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PORT": str(port), "INGOT_API_KEY": "key"}
    with subprocess.Popen(command, env=environment, **pipes) as server:
        assert any(line.startswith("Serving at") for line in server.stdout)
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="key")
        asked = {"model": "any", "prompt": known["prompt"], "temperature": 0}
        for _ in range(4):
            chunks = client.completions.create(
                **asked, max_tokens=len(known["tokens"]), stream=True
            )
            assert "".join(chunk.choices[0].text for chunk in chunks) == known["text"]
        server.communicate()
