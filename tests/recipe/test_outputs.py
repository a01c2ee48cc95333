"""What a whole run leaves, against lhotse, transformers and multi_quantization."""

import re
import subprocess
import sys

import h5py
import lhotse
import multi_quantization
import numpy as np
import pytest
import sentencepiece
import soundfile
import soxr
import torch
from lhotse.recipes import prepare_librispeech

from support import models, references
from support.corpora import DEV, TRAIN
from support.references import assert_fbank_equals_lhotses

VQ = "vq_fbank_layer2_cb2"


def test_plain_lhotse_validates_everything_from_another_directory(finished_once, tmp_path):
    script = """
import sys, lhotse, runpy
validate_with_data = runpy.run_path(sys.argv.pop())["validate_with_data"]
for path in sys.argv[1:]:
    manifest = lhotse.load_manifest(path)
    assert len(manifest)
    validate_with_data(manifest)
assert "khumbu" not in sys.modules
"""
    manifests = sorted(finished_once.work.glob("data/*/*.jsonl.gz"))
    assert len(manifests) == 18
    subprocess.run(
        [sys.executable, "-I", "-c", script, *manifests, references.__file__],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )


def test_every_stage_ends_with_its_accounts(finished_once):
    line = r"^stage (\d) \(\w+\): utterances in \d+ \([\d.]+ (?:s|min)\), out \d+ .* rejected 0; .*x real time"
    assert re.findall(line, finished_once.output, re.MULTILINE) == list("0123456789")
    assert finished_once.output.startswith(f"khumbu: recipe mini_librispeech, work directory {finished_once.work}\n")
    assert not finished_once.rejects() and not finished_once.leftovers()


def test_manifests_equal_lhotses(finished_once, spoken_corpus):
    for name, expected in prepare_librispeech(spoken_corpus, dataset_parts=[TRAIN, DEV]).items():
        for kind in ("recordings", "supervisions"):
            assert finished_once.records("manifests", name, kind) == {
                item.id: item.to_dict() for item in expected[kind]
            }


def test_only_training_sets_have_speed_copies_and_the_codec_has_none(finished_once):
    originals = set(finished_once.records("manifests", kind="supervisions"))
    with_copies = {name + suffix for name in originals for suffix in ("", "_sp0.9", "_sp1.1")}
    for folder, expected in [("cuts", with_copies), ("fbank", with_copies), (VQ, with_copies), ("codec", originals)]:
        assert set(finished_once.records(folder)) == expected
    assert set(finished_once.records("fbank", DEV)) == set(finished_once.records("manifests", DEV, "supervisions"))


def test_later_stages_have_stage_3s_cuts_in_its_order(finished_once):
    later = [
        {key: value for key, value in cut.items() if key != "features"}
        for cut in finished_once.records("fbank").values()
    ]
    assert later == list(finished_once.records("cuts").values())


def test_fbank_equals_lhotses(finished_once):
    assert_fbank_equals_lhotses(finished_once.cuts("fbank"))


def test_codes_equal_transformers(finished_once, tiny_encodec):
    ours, theirs = [], []
    for cut in finished_once.cuts("codec", DEV):
        assert (cut.features.type, cut.sampling_rate, cut.frame_shift) == ("encodec", 24000, 320 / 24000)
        audio = soxr.resample(soundfile.read(cut.recording.sources[0].source, dtype="float32")[0], 16000, 24000)
        ours.append(cut.load_features())
        theirs.append(models.encodec_codes(tiny_encodec, audio)[: len(ours[-1])])
    assert ours[0].dtype == np.int64 and len(np.unique(np.concatenate(ours))) > 300
    assert (np.concatenate(ours) == np.concatenate(theirs)).mean() >= 0.995


def test_tokenized_cuts_have_what_valle_reads(finished_once):
    table = (finished_once.work / "data/tokenized/unique_text_tokens.k2symbols").read_text().splitlines()
    cuts = [*finished_once.cuts("tokenized"), *finished_once.cuts("tokenized", DEV)]
    symbols = ["<eps>", *sorted({token for cut in cuts for token in cut.tokens})]
    assert table == [f"{symbol} {number}" for number, symbol in enumerate(symbols)]
    for cut in cuts:
        assert cut.supervisions[0].normalized_text == cut.supervisions[0].text
        assert cut.tokens.count("_") == 5 and cut.load_features().shape[1] == 8


def test_vocabularies(finished_once):
    texts = [cut.supervisions[0].text for cut in finished_once.cuts("cuts")]
    pieces = sentencepiece.SentencePieceProcessor(str(finished_once.work / "data/lang_bpe_50/bpe.model"))
    assert [pieces.decode(ids) for ids in pieces.encode(texts)] == texts
    expected = [f"{pieces.id_to_piece(number)} {number}" for number in range(50)]
    assert (finished_once.work / "data/lang_bpe_50/tokens.txt").read_text().splitlines()[:51] == [*expected, "#0 50"]
    characters = (finished_once.work / "data/lang_char/tokens.txt").read_text().split()[::2]
    assert characters == ["<blk>", "<sos/eos>", "<unk>", "▁", *sorted(set("".join(texts)) - {" "})]


def test_score_files(finished_once):
    folder = finished_once.work / "exp/vq/ctc_greedy_search-tiny-teacher"
    recogs, errs, summary = (
        (folder / f"{kind}-{DEV}-ctc_greedy_search.txt").read_text() for kind in ("recogs", "errs", "wer-summary")
    )
    wer = re.search(r"%WER ([\d.]+)% \[\d+ / 48,", finished_once.output)[1]
    assert len(recogs.splitlines()) == 16 and errs.startswith(f"%WER = {wer}\n")
    assert summary == f"settings\tWER\nctc_greedy_search\t{wer}\n"


def test_saved_embeddings_equal_hidden_states(finished_once, tiny_teacher):
    cuts = finished_once.cuts("cuts")
    with h5py.File(next(finished_once.work.glob("exp/vq/*/*.h5"))) as file:
        assert len(file) == 20
        for name in list(file)[:3]:
            expected = models.hidden_states(tiny_teacher, cuts[name].load_audio()[0])[2]
            assert file[name].dtype == np.float16
            np.testing.assert_allclose(file[name][()], expected, atol=4e-3)


def test_indexes_decode_to_the_teachers_embeddings(finished_once, tiny_teacher):
    quantizer = multi_quantization.Quantizer(32, 256, 2)
    path = finished_once.work / "exp/vq/tiny-teacher_layer2_cb2/num_utts-1000-layer-2-num_codebooks_2-quantizer.pt"
    quantizer.load_state_dict(torch.load(path, weights_only=True))
    for cut in list(finished_once.cuts(VQ))[:6]:
        audio = soundfile.read(cut.recording.sources[0].source, dtype="float32")[0]
        if "_sp" in cut.id:
            audio = soxr.resample(audio, 16000 * float(cut.id[-3:]), 16000)
        embeddings = torch.tensor(models.hidden_states(tiny_teacher, audio)[2])
        indexes = cut.load_codebook_indexes()
        assert indexes.dtype == np.uint8 and indexes.shape == ((cut.num_samples - 400) // 320 + 1, 2)
        ours, theirs, shifted = (
            (quantizer.decode(codes) - embeddings).square().sum().item()
            for codes in (torch.tensor(indexes), quantizer.encode(embeddings), torch.tensor(indexes).roll(1, 0))
        )
        assert ours == pytest.approx(theirs, rel=0.05) and ours < 0.7 * shifted


def test_the_distillation_folder_is_a_manifest_dir(finished_once):
    assert finished_once.records(VQ, DEV) == finished_once.records("fbank", DEV)
    plain = finished_once.records("fbank")
    for name, record in finished_once.records(VQ).items():
        assert set(record.pop("custom")) == {"codebook_indexes"} and record == plain[name]
    cuts = finished_once.cuts(VQ).subset(first=4)
    indexes, lengths = lhotse.dataset.collation.collate_custom_field(cuts, "codebook_indexes", pad_value=-100)
    assert indexes.shape == (4, max(lengths), 2) and indexes.min() == -100
