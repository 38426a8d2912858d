"""Writes files of weights as their specifications say, and a model that returns one weight."""

import json
import struct


def returning(kind, scope=""):
    return f"""util.global private @w = #flow.parameter.named<"{scope}"::"w"> : tensor<{kind}>
func.func @main() -> tensor<{kind}> {{
  %w = util.global.load @w : tensor<{kind}>
  return %w : tensor<{kind}>
}}"""


def write_safetensors(path, **tensors):
    """Each is the format's name for a type, and an array."""
    table, data = {}, b""
    for key, (dtype, array) in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        table[key] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    header = json.dumps(table).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)


def write_gguf(path, **tensors):
    """Each is the number of a type, a count of elements, and at most 64 bytes."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), 0)
    for index, (key, (number, count, _)) in enumerate(tensors.items()):
        header += struct.pack("<Q", len(key)) + key.encode()
        header += struct.pack("<IQIQ", 1, count, number, 64 * index)
    data = b"".join(each.ljust(64, b"\0") for _, _, each in tensors.values())
    path.write_bytes(header + bytes(-len(header) % 32) + data)
