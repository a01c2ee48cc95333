"""sherpa-onnx's diarization with its defaults, on one thread.

peer_diarize.py AUDIO SEGMENTATION.onnx EMBEDDING.onnx
"""

import sys
import tempfile

import onnx
import sherpa_onnx
import soundfile

audio, segmentation, embedding = sys.argv[1:]
# It reads the models' sizes from their metadata.
OF_SEGMENTATION = {"window_size": 160000, "receptive_field_size": 991, "receptive_field_shift": 270, "num_speakers": 3}
OF_SEGMENTATION |= {"powerset_max_classes": 2, "num_classes": 7}
OF_EMBEDDING = {
    "framework": "3d-speaker",
    "normalize_samples": 1,
    "language": "en",
    "feature_normalize_type": "global-mean",
}


def described(source, target, metadata):
    model = onnx.load(source)
    width = model.graph.output[0].type.tensor_type.shape.dim[-1].dim_value or 192
    onnx.helper.set_model_props(
        model, {k: str(v) for k, v in (metadata | {"sample_rate": 16000, "output_dim": width}).items()}
    )
    onnx.save(model, target)
    return target


with tempfile.TemporaryDirectory() as folder:
    pyannote = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(
        described(segmentation, f"{folder}/segmentation.onnx", OF_SEGMENTATION)
    )
    config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
        sherpa_onnx.OfflineSpeakerSegmentationModelConfig(pyannote),
        sherpa_onnx.SpeakerEmbeddingExtractorConfig(described(embedding, f"{folder}/embedding.onnx", OF_EMBEDDING)),
        sherpa_onnx.FastClusteringConfig(),
    )
    found = sherpa_onnx.OfflineSpeakerDiarization(config).process(soundfile.read(audio, dtype="float32")[0])
print(found.num_speakers, "voices")
