"""Replicas of a language model on Ray Serve, behind OpenAI's API.

pip install 'ray[serve]'
ingot chat HuggingFaceTB/SmolLM2-135M-Instruct --quantize=int4 --save=smollm2.ingot -p Hello
python examples/ray_serve.py smollm2.ingot [ADDRESS]

It serves on port 8000 of loopback until its input ends, and clients must send INGOT_API_KEY if that
is set. Without the address of a cluster it starts one that keeps to this machine. With one, each
machine needs the file at the same path.
"""

import os
import sys
from typing import Any

import ingot
from ray_batches import WORKERS, cluster


def main(path: str, address: str | None = None) -> None:
    path, key = os.path.abspath(path), os.environ.get("INGOT_API_KEY")
    port = int(os.environ.get("PORT", "8000"))
    with cluster(address):
        from ray import serve

        def build() -> Any:
            return ingot.LanguageModel(path, threads=1).app(api_key=key)

        # Each replica batches the requests that it gets.
        deployment = serve.deployment(num_replicas=WORKERS, max_ongoing_requests=32)
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(deployment(serve.ingress(build)(type("Replica", (), {}))).bind())
        print(f"Serving at http://127.0.0.1:{port}/v1", flush=True)
        sys.stdin.read()
        serve.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:3])
