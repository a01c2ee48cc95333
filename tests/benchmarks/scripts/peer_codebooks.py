"""Codebook indexes in icefall's way: the whole teacher, then multi_quantization's `encode`.

    peer_codebooks.py CUTS TEACHER LAYER QUANTIZER DEVICE OUT

Clips go singly, so nothing is spent on padding, and the search takes the block size that suits it.
The embeddings are also saved, for the check of both sides' indexes.
"""

import gzip
import json
import sys

import h5py
import soundfile
import torch
from multi_quantization import Quantizer
from transformers import AutoFeatureExtractor, AutoModel

manifest, teacher, layer, checkpoint, device, out = sys.argv[1:]
torch.set_grad_enabled(False)
model, prepare = AutoModel.from_pretrained(teacher).eval().to(device), AutoFeatureExtractor.from_pretrained(teacher)
quantizer = Quantizer(model.config.hidden_size, 256, 8)
quantizer.load_state_dict(torch.load(checkpoint, weights_only=True))
quantizer.to(device)
with (
    gzip.open(manifest) as lines,
    h5py.File(f"{out}/indexes.h5", "w") as indexes,
    h5py.File(f"{out}/exact.h5", "w") as exact,
):
    for cut in map(json.loads, lines):
        samples, rate = soundfile.read(cut["recording"]["sources"][0]["source"], dtype="float32")
        inputs = prepare(samples, sampling_rate=rate, return_tensors="pt").input_values.to(device)
        frames = model(inputs, output_hidden_states=True).hidden_states[int(layer)][0]
        blocks = frames.split(128 if device == "cpu" else len(frames))
        indexes[cut["id"]] = torch.cat(list(map(quantizer.encode, blocks))).cpu().numpy()
        exact[cut["id"]] = frames.cpu().numpy()
