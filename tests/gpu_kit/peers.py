"""Times workloads in PyTorch on a GPU, which calls the vendor's libraries.

It answers each line of its input, which is one of workloads.txt, with one line.

As for Ingot, the tensors stay on the device and each call is waited for. A whole model is replayed
from a graph, so that Python's overhead is not counted.
"""

import os
import statistics
import sys
import time

import torch
from torch.nn import functional

DEVICE = os.environ.get("INGOT_KIT_PEER_DEVICE", "cuda")
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
HEAD_SIZE = 64


def random(dtype, *shape):
    return torch.rand(shape, device=DEVICE).mul_(2).sub_(1).to(dtype)


def channels_last(dtype, *shape):
    return random(dtype, *shape).contiguous(memory_format=torch.channels_last)


def linear_layer(dtype, depth, features):
    weights = random(dtype, features, depth) * (3 / depth) ** 0.5
    return lambda x: functional.linear(x, weights)


def convolution_layer(dtype, channels, features, size, stride=1):
    weights = channels_last(dtype, features, channels, size, size) * (3 / channels) ** 0.5 / size
    return lambda x: functional.conv2d(x, weights, stride=stride, padding=size // 2)


def matmul(dtype, rows, depth, columns):
    x, layer = random(dtype, rows, depth), linear_layer(dtype, depth, columns)
    return lambda: layer(x)


def integer_matmul(rows, depth, columns):
    x, weights = ((random(torch.float32, n, depth) * 127).to(torch.int8) for n in (rows, columns))
    return lambda: torch._int_mm(x, weights.T)


def attention(dtype, heads, queries, keys, depth):
    q, k, v = (random(dtype, 1, heads, length, depth) for length in (queries, keys, keys))
    return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=queries > 1)


def convolution(dtype, batch, side, channels, features, size):
    x = channels_last(dtype, batch, channels, side, side)
    layer = convolution_layer(dtype, channels, features, size)
    return lambda: layer(x)


def top_k(dtype, length, k):
    x = random(dtype, 1, length)
    return lambda: x.topk(k)


def sum_of_squares(dtype, length):
    x = random(dtype, length)
    return lambda: x @ x


def resnet(dtype, batch, side, width):
    images, stem = (
        channels_last(dtype, batch, 3, side, side),
        convolution_layer(dtype, 3, width, 7, 2),
    )
    blocks = []
    for block in range(8):
        features, stride = width << block // 2, 2 if block and block % 2 == 0 else 1
        first = convolution_layer(dtype, features // stride, features, 3, stride)
        shortcut = convolution_layer(dtype, features // 2, features, 1, 2) if stride == 2 else None
        blocks.append((first, convolution_layer(dtype, features, features, 3), shortcut))
    classes = linear_layer(dtype, width * 8, 1000)

    def run():
        x = functional.max_pool2d(stem(images).relu_(), 3, 2, 1)
        for first, second, shortcut in blocks:
            x = (second(first(x).relu_()) + (shortcut(x) if shortcut else x)).relu_()
        return classes(x.mean((2, 3)))

    return run


def encoder(dtype, batch, tokens, width, count):
    embedded = random(dtype, batch, tokens, width)
    sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layers = [[linear_layer(dtype, *size) for size in sizes] for _ in range(count)]

    def run():
        x = embedded
        for project, merge, up, down in layers:
            heads = project(x).view(batch, tokens, 3, -1, HEAD_SIZE).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
            x = functional.layer_norm(x + merge(mixed), [width])
            x = functional.layer_norm(x + down(functional.gelu(up(x))), [width])
        return x

    return run


KINDS = {
    "matmul": matmul,
    "dynamic-matmul": matmul,
    "attention": attention,
    "convolution": convolution,
    "top-k": top_k,
    "sum": sum_of_squares,
    "resnet": resnet,
    "encoder": encoder,
}


def median_seconds(run):
    seconds, end = [], time.perf_counter() + 0.3
    while len(seconds) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        torch.get_device_module(DEVICE).synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


@torch.no_grad()
def report(kind, type_name, *size_texts):
    sizes = [int(text) for text in size_texts]
    if type_name == "ui4":
        return "has no such weights"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    run = integer_matmul(*sizes) if type_name == "i8" else KINDS[kind](TYPES[type_name], *sizes)
    run()
    if DEVICE == "cuda" and kind in ("resnet", "encoder"):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        run = graph.replay
    return f"{median_seconds(run) * 1e3:10.4f} ms"


if __name__ == "__main__":
    if DEVICE == "cuda" and not torch.cuda.is_available():
        sys.exit()
    for line in sys.stdin:
        try:
            answer = report(*line.split())
        except RuntimeError as error:
            answer = f"error: {str(error).splitlines()[0]}"
        print(f"  {'PyTorch':12}{answer}", flush=True)
