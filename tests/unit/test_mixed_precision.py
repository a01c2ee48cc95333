"""Training in bfloat16 follows float32, whichever kernels this processor's libraries pick."""

import pytest
import torch

from khumbu.pretrain.objective import Transcription, encoder_config, new_encoder
from khumbu.pretrain.presets import PRESETS


def one_layer_of(preset):
    torch.manual_seed(0)
    return Transcription(new_encoder(encoder_config(PRESETS[preset] | {"layers": 1}), 16000), 1.0, 5).eval()


@pytest.mark.parametrize(("preset", "dtype"), [("demo", torch.float32), ("small", torch.bfloat16)])
def test_only_narrow_groups_stay_in_float32(preset, dtype):
    positions = one_layer_of(preset).hubert.encoder.pos_conv_embed.conv
    with torch.autocast("cpu", torch.bfloat16):
        assert positions(torch.randn(1, positions.in_channels, 20).bfloat16()).dtype == dtype


# Most processors emulate bfloat16, which is slow at full width.
@pytest.mark.parametrize(
    "preset", [pytest.param(name, marks=[pytest.mark.long] * (name == "mert-95m")) for name in PRESETS]
)
def test_an_encoder_and_its_gradients_stay_close_in_bfloat16(preset):
    model = one_layer_of(preset)
    batch, results = {"audio": torch.randn(2, 32000), "lengths": None, "is_padded": False, "mask": None}, []
    direction = torch.randn(2, 99, PRESETS[preset]["width"])
    weights = [*model.hubert.encoder.pos_conv_embed.parameters(), model.hubert.feature_projection.projection.weight]
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, mixed):
            hidden = model.encode(batch)[0].float()
        results.append([hidden, *torch.autograd.grad((hidden * direction).sum(), weights)])
    for exact, rough in zip(*results, strict=True):
        assert 0 < (exact - rough).square().sum() / exact.square().sum() < 0.005
