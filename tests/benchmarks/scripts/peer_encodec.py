"""EnCodec codes at 6 kbps, by transformers or by the encodec package, from the same weights.

    peer_encodec.py CUTS MODEL transformers|encodec CLIPS_A_BATCH DEVICE OUT.h5

Audio is read with soundfile and soxr, which are faster than lhotse's loading. Batches hold clips of like length.
"""

import gzip
import json
import re
import sys
import types

import h5py
import soundfile
import soxr
import torch

manifest, folder, engine, batch_size, device, out = sys.argv[1:]
torch.set_grad_enabled(False)


def from_transformers():
    from transformers import EncodecModel

    model = EncodecModel.from_pretrained(folder).eval().to(device)
    return lambda waves: model.encode(waves, bandwidth=6.0).audio_codes[0]


def from_package():
    sys.modules["torchaudio"] = types.ModuleType("torchaudio")
    from encodec import EncodecModel
    from safetensors.torch import load_file

    renames = {
        r"^encoder\.layers": "encoder.model",
        r"\.conv\.": ".conv.conv.",
        r"parametrizations\.weight\.original0": "weight_g",
        r"parametrizations\.weight\.original1": "weight_v",
        r"^quantizer\.layers\.(\d+)\.": r"quantizer.vq.layers.\1._",
    }
    state = load_file(f"{folder}/model.safetensors")
    for old, new in renames.items():
        state = {re.sub(old, new, name): tensor for name, tensor in state.items()}
    model = EncodecModel.encodec_model_24khz(pretrained=False)
    assert all(name.startswith("decoder") for name in model.load_state_dict(state, strict=False).missing_keys)
    model.to(device).set_target_bandwidth(6.0)
    return lambda waves: model.encode(waves)[0][0]


encode = from_transformers() if engine == "transformers" else from_package()
with gzip.open(manifest) as lines, h5py.File(out, "w") as archive, torch.nn.utils.parametrize.cached():
    cuts = sorted(map(json.loads, lines), key=lambda cut: cut["duration"])
    for first in range(0, len(cuts), int(batch_size)):
        batch = cuts[first : first + int(batch_size)]
        read = (soundfile.read(cut["recording"]["sources"][0]["source"], dtype="float32") for cut in batch)
        waves = [torch.from_numpy(soxr.resample(samples, rate, 24000)) for samples, rate in read]
        codes = encode(torch.nn.utils.rnn.pad_sequence(waves, batch_first=True)[:, None].to(device)).cpu()
        for cut, wave, own in zip(batch, waves, codes, strict=True):
            archive[cut["id"]] = own.T[: -(-len(wave) // 320)].numpy()
