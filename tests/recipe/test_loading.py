"""`khumbu.load` and `khumbu.batches`, against the manifests that plain lhotse reads."""

import re

import lhotse
import numpy as np
import pytest
import torch
from lhotse.dataset import K2SpeechRecognitionDataset

import khumbu
from khumbu.errors import UserError
from support.corpora import DEV, TRAIN
from support.driving import ROOT


def test_one_cut_set_has_all_that_was_made(finished_once):
    before, cuts = finished_once.snapshot(), khumbu.load(finished_once.work, "train").to_eager()
    fbank, codes = finished_once.arrays("fbank"), finished_once.arrays("codec")
    indexes, tokens = finished_once.cuts("vq_fbank_layer2_cb2"), finished_once.records("tokenized")
    lhotse.validate(cuts)
    assert set(cuts.ids) == set(fbank) and K2SpeechRecognitionDataset()[cuts]["inputs"].shape[0] == len(fbank)
    for other in indexes:
        np.testing.assert_array_equal(cuts[other.id].load_features(), fbank[other.id])
        np.testing.assert_array_equal(cuts[other.id].load_custom("codebook_indexes"), other.load_codebook_indexes())
    for name, array in codes.items():
        np.testing.assert_array_equal(cuts[name].load_custom("codes"), array)
        assert cuts[name].phonemes == tokens[name]["custom"]["tokens"]
    assert codes and finished_once.snapshot() == before


@pytest.mark.parametrize("workers", [0, 1])
def test_batches_hold_each_cut_once_with_integer_codes(finished_once, workers):
    fields = ["audio", "fbank", "codes", "phonemes", "codebook_indexes", "text"]
    with pytest.warns(UserWarning, match="cuts without codes, such as .*_sp"):
        loader = khumbu.batches(finished_once.work, TRAIN, fields, max_duration=15, num_workers=workers)
    first, codes, tokens = list(loader), finished_once.arrays("codec"), finished_once.records("tokenized")
    table = (finished_once.work / "data/tokenized/unique_text_tokens.k2symbols").read_text().splitlines()
    symbols = {int(number): symbol for symbol, number in map(str.split, table)}
    assert sorted(name for batch in first for name in batch["ids"]) == sorted(codes) and len(first) > 2
    for batch in first:
        assert {batch[name].dtype for name in fields[2:5]} == {torch.int64} and batch["audio_lens"].sum() <= 15 * 16000
        for row, name in enumerate(batch["ids"]):
            np.testing.assert_array_equal(batch["codes"][row, : batch["codes_lens"][row]], codes[name])
            said = batch["phonemes"][row, : batch["phonemes_lens"][row]].tolist()
            assert [symbols[each] for each in said] == tokens[name]["custom"]["tokens"]
            assert batch["fbank_lens"][row] == (batch["audio_lens"][row] + 80) // 160
    assert [batch["ids"] for batch in loader] != [batch["ids"] for batch in first]
    loader.epoch = 0
    assert [batch["ids"] for batch in loader] == [batch["ids"] for batch in first]


def test_the_manuals_example_trains(finished_once):
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/loading.md").read_text(), re.M | re.S)
    exec(code.replace("~/work", str(finished_once.work)), names := {})
    assert code.count("\n") < 15 and names["loss"].isfinite() and names["model"].weight.grad.abs().sum() > 0


def test_mistakes_and_stale_results_are_named(finished, tmp_path):
    for arguments, message in (
        ((tmp_path,), "not a work directory"),
        ((finished.work, "dev-claen-2"), f"Did you mean {DEV}"),
        ((finished.work, "dev", ["code"]), "Did you mean codes"),
    ):
        with pytest.raises(UserError, match=message):
            khumbu.batches(*arguments)
    finished.run("--stage", "3", "--stop-stage", "3", "--max-hours", "0.005")
    with pytest.raises(UserError, match=r"stage 4 \(fbank\) is not up to date"):
        khumbu.load(finished.work)
    finished.run()
    assert {cut.id for cut in khumbu.load(finished.work)} == finished.records("fbank").keys()
