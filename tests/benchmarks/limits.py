"""How fast a stage could be if it did nothing but decode, or nothing but multiply."""

import json
from functools import cache

import msgspec
import numpy as np
import soundfile
import torch

from benchmarks.measuring import best_seconds
from khumbu.audio.skipping import SkippingFile
from khumbu.models.device import Device
from khumbu.models.products import Products
from khumbu.storage import jsonl


@cache
def peak(precision, device="cpu"):
    """Multiply-adds a second, of the best matrix product at hand."""
    if precision == "int16":
        from khumbu.kernels.matrix import Matrix

        matrix, pairs = Matrix(np.ones((384, 512), np.int32)), np.ones((96, 384), np.int32)
        return 96 * 768 * 512 / best_seconds(lambda: matrix(pairs), 3000)
    products = Products(Device.cpu() if device == "cpu" else Device(device), precision)
    size = 512 if device == "cpu" else 8192
    x = products.operand(torch.randn(size, size, device=device))
    dense = products.dense(x, None)
    return size**3 / best_seconds(lambda: float(dense(x)[0, 0]), 400)


def decoding_speed(paths):
    """Times real time."""
    seconds = sum(soundfile.info(path).duration for path in paths)

    def decode(path):
        with SkippingFile(str(path)) as file:
            return sum(map(len, file.mono_blocks()))

    return seconds / best_seconds(lambda: list(map(decode, paths)), 2)


def parsing_and_gzip_seconds(metadata, manifest):
    """Parsing the JSON, and compressing the one manifest of cuts."""
    text, lines = metadata.read_bytes(), jsonl.as_text(list(jsonl.read_lines(manifest)))
    return best_seconds(lambda: (msgspec.json.decode(text), jsonl.compress(lines)), 2)


def encodec_products(folder, codebooks):
    """Multiply-adds for a second of audio, done the plain way."""
    config = json.loads((folder / "config.json").read_text())
    rate, width = config["sampling_rate"], config["num_filters"]
    total = rate * config["kernel_size"] * width
    for stride in reversed(config["upsampling_ratios"]):
        total += rate * width**2 * ((config["residual_kernel_size"] + 1) / config["compress"] + 1 + 4)
        rate, width = rate / stride, 2 * width
    total += rate * width * (8 * width * config["num_lstm_layers"] + config["last_kernel_size"] * config["hidden_size"])
    return total + rate * codebooks * config["codebook_size"] * config["hidden_size"]


def teacher_products(folder, layers, clip_seconds):
    """The same, for clips of these lengths."""
    config = json.loads((folder / "config.json").read_text())
    rate, inputs, total, width = 16000, 1, 0, config["hidden_size"]
    for outputs, kernel, stride in zip(config["conv_dim"], config["conv_kernel"], config["conv_stride"], strict=True):
        rate /= stride
        total, inputs = total + rate * kernel * inputs * outputs, outputs
    attended = rate * np.square(clip_seconds).sum() / np.sum(clip_seconds)
    positions = config["num_conv_pos_embeddings"] * width / config["num_conv_pos_embedding_groups"]
    return total + rate * width * (
        inputs + positions + layers * (4 * width + 2 * config["intermediate_size"] + 2 * attended)
    )
