"""The real architectures with seeded weights, saved by transformers in the real file formats."""

import json
import string

import torch
import transformers

from khumbu.codecs.package import import_encodec

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "conv_dim": (16,) * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
    "vocab_size": 32,
}
LAYER_NORM = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}


def make_teacher(architecture="Wav2Vec2ForCTC", seed=0, **config):
    torch.manual_seed(seed)
    model_class = getattr(transformers, architecture)
    model = model_class(model_class.config_class(**TINY | config)).eval()
    # Fresh norms are identities and fresh biases are zero, which would hide a missing one.
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor += 0.1 * (torch.rand_like(tensor) if "running_var" in name else torch.randn_like(tensor))
    return model


def save_teacher(folder, model=None, normalize=True, rate=16000, **saving):
    (model or make_teacher()).save_pretrained(folder, **saving)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalize, sampling_rate=rate).save_pretrained(folder)
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    return folder


@torch.no_grad()
def hidden_states(folder, samples):
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(folder)
    inputs = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt").input_values
    model = transformers.AutoModel.from_pretrained(folder).eval()
    return [state[0].numpy() for state in model(inputs, output_hidden_states=True).hidden_states]


@torch.no_grad()
def save_encodec(folder, speech, **config):
    """A new model's codebooks are all zero, so every code would be 0. They are filled from its own residuals."""
    torch.manual_seed(0)
    model = transformers.EncodecModel(transformers.EncodecConfig(**config)).eval()
    _fit_to(speech, model.encoder, [layer.codebook.embed for layer in model.quantizer.layers])
    model.save_pretrained(folder)
    return folder


@torch.no_grad()
def save_original_encodec(path, speech):
    """The encodec package's model, and its state as the published .th files have it."""
    torch.manual_seed(0)
    model = import_encodec().EncodecModel.encodec_model_24khz(pretrained=False)
    _fit_to(speech, model.encoder, [layer._codebook.embed for layer in model.quantizer.vq.layers])
    for layer in model.quantizer.vq.layers:
        layer._codebook.inited.fill_(1)
    torch.save(model.state_dict(), path)
    return model


def _fit_to(speech, encoder, codebooks):
    # With the default biases, latents are a constant that the audio moves in the third digit, and
    # float32 rounding picks the codes: transformers then differs from itself in float64.
    for name, parameter in encoder.named_parameters():
        parameter *= 0.02 if "bias" in name else 1.7 if name.endswith(("original0", "weight_g")) else 1
    residual = encoder(torch.tensor(speech)[None, None])[0].T
    for codebook in codebooks:
        drawn = residual[torch.randint(len(residual), (2, 1024))]
        codebook.copy_(drawn.mean(0) + 0.3 * residual.std(0) * torch.randn_like(drawn[0]))
        residual = residual - codebook[torch.cdist(residual, codebook).argmin(1)]


@torch.no_grad()
def encodec_codes(folder, samples, bandwidth=6.0):
    model = transformers.EncodecModel.from_pretrained(folder).eval()
    return model.encode(torch.tensor(samples)[None, None], bandwidth=bandwidth).audio_codes[0, 0].T.numpy()


def _seeded(model_class, **config):
    torch.manual_seed(0)
    return model_class(model_class.config_class(**config)).eval()


@torch.no_grad()
def save_mimi(folder):
    sizes = {
        "hidden_size": 32,
        "num_filters": 4,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "upsample_groups": 32,
    }
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16, "layer_scale_initial_scale": 0.5}
    books = {"codebook_dim": 16, "vector_quantization_hidden_dimension": 16, "codebook_size": 64, "num_quantizers": 8}
    model = _seeded(transformers.MimiModel, **sizes, **heads, **books, sliding_window=20, initializer_range=0.2)
    for name, tensor in model.state_dict().items():
        if name.endswith(("embed_sum", "cluster_usage")):
            tensor.copy_(torch.randn_like(tensor) if "sum" in name else 0.5 + torch.rand_like(tensor))
    model.save_pretrained(folder)
    return folder


@torch.no_grad()
def save_dac(folder):
    sizes = {"encoder_hidden_size": 4, "decoder_hidden_size": 32, "n_codebooks": 9, "codebook_size": 64}
    model = _seeded(transformers.DacModel, **sizes, downsampling_ratios=[2, 4, 5, 8], sampling_rate=24000)
    for layer in model.modules():  # as initialised, the signal dies out and every frame gets the same codes
        if isinstance(layer, torch.nn.Conv1d):
            layer.weight.normal_(0, layer.weight[0].numel() ** -0.5)
    model.save_pretrained(folder)
    return folder


def save_whisper(folder):
    """Without a tokenizer, so it cannot transcribe."""
    sizes = {"d_model": 32, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 32}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    _seeded(transformers.WhisperForConditionalGeneration, **sizes, **heads, init_std=0.2).save_pretrained(folder)
    return folder
