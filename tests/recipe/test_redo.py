"""Only what must be redone is redone, and each redo says why."""

import json
import shutil

import lhotse
import pytest
import sentencepiece

from support import corpora, models
from support.corpora import DEV, TRAIN
from support.driving import ANY_WER, Recipe, assert_same_arrays, environment, rewritten

VQ = "vq_fbank_layer2_cb2"
SHARD_STAMPS = "state/stamps/**/shards/*"


def redone_shards(recipe, *options):
    """The run's output, and by stage how many shards it computed."""
    before = recipe.snapshot(SHARD_STAMPS)
    output = recipe.run(*options)
    stages = [name.split("/")[2] for name in rewritten(before, recipe.snapshot(SHARD_STAMPS))]
    return output, {stage: stages.count(stage) for stage in stages}


@pytest.mark.parametrize("options", [[], ["--nj", "7"], ["--cmd", "run.pl"], ["--status"], ["--dry-run"]])
def test_an_idle_rerun_writes_nothing(finished_once, options):
    before = finished_once.snapshot()
    assert finished_once.run(*options).count(" up to date\n") == 10
    assert finished_once.snapshot() == before


def test_an_idle_rerun_imports_nothing_heavy(finished_once):
    imports = finished_once.attempt(env=environment(PYTHONPROFILEIMPORTTIME="1")).stderr
    names = [line.rpartition("|")[2].strip() for line in imports.splitlines()]
    assert names.count("msgspec") == 1, "one process answers for all ten stages"
    assert not {"numpy", "torch", "huggingface_hub", "soundfile"} & set(names)


def test_moving_the_work_directory_and_the_corpus_recomputes_nothing(finished_once, corpus, tmp_path):
    moved = Recipe(shutil.copytree(finished_once.work, tmp_path / "moved", symlinks=True))
    assert redone_shards(moved, "--corpus-dir", corpus)[1] == {"manifests": 2}, "the copy's audio is only read"
    record = json.dumps(moved.records(VQ))
    assert str(finished_once.work) not in record and record.count(str(tmp_path)) == 3 * 60
    assert_same_arrays(moved.arrays(VQ), finished_once.arrays(VQ))


def test_other_mel_bins_redo_fbank_alone(finished):
    before = finished.snapshot()
    plan = finished.run("--num-mel-bins", "40", "--dry-run")
    assert f"fbank {TRAIN}: num_mel_bins 80 -> 40" in plan and "shards stand for now" in plan
    assert finished.snapshot() == before

    old_archives = set(finished.work.rglob("*.lca"))
    output, redone = redone_shards(finished, "--num-mel-bins", "40", "--stop-stage", "4")
    assert f"fbank {TRAIN}: num_mel_bins 80 -> 40" in output and set(redone) == {"fbank"}
    # Until stage 9 is run again, its manifest keeps the features that it points to.
    assert next(iter(finished.cuts(VQ))).load_features().shape[1] == 80

    assert redone_shards(finished)[1] == {}
    assert next(iter(finished.cuts(VQ))).load_features().shape[1] == 40
    finished.clean()
    assert not old_archives & set(finished.work.rglob("*.lca"))


def pieces_of(path):
    model = sentencepiece.SentencePieceProcessor(str(path))
    return [(model.id_to_piece(number), model.get_score(number)) for number in range(len(model))]


def test_an_edited_transcript_redoes_no_audio(finished, corpus):
    transcript = next((corpus / TRAIN).rglob("*.trans.txt"))
    name = transcript.read_text().split()[0]
    transcript.write_text(transcript.read_text().replace(f"{name} ", f"{name} “BEIGE”  ", 1))
    table, bpe = (
        finished.work / "data/tokenized/unique_text_tokens.k2symbols",
        finished.work / "data/lang_bpe_50/bpe.model",
    )
    old_table, old_pieces = table.read_text(), pieces_of(bpe)

    output, redone = redone_shards(finished)
    assert redone == {"tokens": 1} and "BPE model was kept" in output
    assert pieces_of(bpe)[:-1] == old_pieces and pieces_of(bpe)[-1][0] == '"'
    supervision = finished.records(VQ)[f"{name}_sp0.9"]["supervisions"][0]
    assert supervision["text"].startswith('"BEIGE" ') and supervision["custom"]["original_text"].startswith("“BEIGE”  ")
    assert table.read_text().startswith(old_table) and "ʒ" in table.read_text()[len(old_table) :]


def test_adding_and_removing_a_recording_redo_only_nearby_shards(finished, corpus):
    fitted = finished.snapshot("exp/vq/*/*.pt")
    before = finished.arrays(VQ)
    corpora.add_utterance(corpus, "103-1-0099", corpora.noise(20000))
    _, redone = redone_shards(finished)
    assert set(redone) == {"manifests", "fbank", "codec", "tokens", "codebooks"}
    assert max(redone.values()) <= 2 < len(list(finished.work.glob(f"data/fbank/*{TRAIN}/*.lca"))) - 2

    corpora.remove_utterance(corpus, "100-1-0001")
    _, redone = redone_shards(finished)
    assert redone["teacher"] == 1 and max(redone.values()) <= 2
    after = finished.arrays(VQ)
    assert {name[:10] for name in after.keys() ^ before.keys()} == {"103-1-0099", "100-1-0001"}
    assert_same_arrays(
        {name: after[name] for name in before if name in after}, {n: a for n, a in before.items() if n in after}
    )
    assert fitted and finished.snapshot("exp/vq/*/*.pt") == fitted
    used = {
        cut["features"]["storage_path"] for name in (TRAIN, DEV) for cut in finished.records("fbank", name).values()
    }
    assert set(map(str, finished.work.rglob("*.lca"))) == used


def test_damaged_outputs_are_redone(finished):
    expected = finished.arrays("fbank")
    first, second, *_ = sorted(finished.work.glob(f"data/fbank/*{TRAIN}/*.lca"))
    first.write_bytes(first.read_bytes()[:-1])
    second.unlink()
    manifest = finished.manifest("cuts", DEV)
    manifest.write_bytes(manifest.read_bytes()[:100])
    finished.manifest(VQ, DEV).unlink()
    next(finished.work.glob("state/stamps/tokens/*/shards/*")).write_text("{")

    assert "out of date" in finished.run("--status")
    assert "needs stage 3 (cuts), which is out of date" in finished.fail("--stage", "5")
    output, redone = redone_shards(finished)
    assert (
        redone == {"fbank": 2, "tokens": 1} and f"{second.name} is missing" in output and "bytes instead of" in output
    )
    assert_same_arrays(finished.arrays("fbank"), expected)
    assert len(finished.cuts(VQ, DEV)) == 8


def test_force_under_run_pl_gives_the_same_bytes(finished):
    def contents():
        files = (path for folder in ("data", "exp/vq") for path in (finished.work / folder).rglob("*"))
        return {path: path.read_bytes() for path in files if path.is_file()}

    expected = contents()
    output, redone = redone_shards(finished, "--force", "--cmd", "run.pl --mem 2G")
    assert set(redone) == {"manifests", "fbank", "codec", "tokens", "teacher", "codebooks"} and "--force" in output
    assert "# Ended (code 0)" in (finished.work / "exp/log/codebooks/extract_shard.1.log").read_text()
    assert contents() == expected


def test_indexes_of_another_teacher_are_never_mixed_in(finished, corpus, tmp_path):
    corpora.add_utterance(corpus, "9-1-0", corpora.noise(16000), set_name="extra")
    finished.run("--train-sets", f"{TRAIN} extra", "--skip-stages", "5 6")
    old = finished.arrays(VQ, "extra")
    # The same name, as when a model is trained further in its folder.
    other = models.save_teacher(tmp_path / "tiny-teacher", models.make_teacher("HubertModel", seed=1))
    assert "the teacher's files changed" in finished.run("--teacher", other, "--stage", "7", "--only-sets", "extra")
    assert (finished.arrays(VQ, "extra")["9-1-0"] != old["9-1-0"]).mean() > 0.5
    assert not list((finished.work / "data" / VQ).glob(f"*{TRAIN}.jsonl.gz"))
    assert f"codebooks {TRAIN}: quantizer " in finished.run("--status")


def test_the_reference_trainer_can_be_chosen(finished):
    old = finished.arrays(VQ)
    output = finished.run("--stage", "8", "--quantizer-trainer", "multi_quantization", "--quantizer-steps", "60")
    assert "quantizer_trainer khumbu -> multi_quantization" in output
    assert "phase=1/2" in (finished.work / "exp/log/quantizer/worker.1.log").read_text()
    assert all((indexes != old[name]).mean() > 0.5 for name, indexes in finished.arrays(VQ).items())


def test_a_teacher_past_the_wer_limit_stops_the_run(finished):
    assert "above --max-teacher-wer 20" in finished.fail("--max-teacher-wer", "20")
    assert finished.run(*ANY_WER).count("up to date") == 10


def test_another_language_starts_the_symbol_table_afresh(finished):
    output = finished.run("--stage", "6", "--stop-stage", "6", "--language", "en-GB")
    assert "language en-us -> en-gb" in output and "phoneme table was started afresh" in output


def test_stage_6_makes_what_it_has_inputs_for(recipe):
    recipe.run("--stop-stage", "2")
    output = recipe.run("--stage", "6", "--stop-stage", "6")
    assert "phonemes left out" in output and "BPE pieces, not 500" in output
    assert (recipe.work / "data/lang_bpe_500/bpe.model").exists()
    assert "needs stage 3" in recipe.fail("--stage", "6", "--stop-stage", "6", "--token-types", "phonemes")

    assert "audio tokens left out" in recipe.run("--stop-stage", "6", "--skip-stages", "4 5")
    assert all(cut.tokens and not cut.has_features for cut in recipe.cuts("tokenized"))
    recipe.run("--stage", "5", "--stop-stage", "6", "--codec", "mel_vq")
    lhotse.validate(recipe.cuts("tokenized"), read_data=True)
    assert {(cut.features.type, cut.num_features) for cut in recipe.cuts("tokenized")} == {("mel_vq", 8)}


def test_a_fit_outlives_added_data_but_not_replaced_data(recipe, corpus):
    recipe.run(
        "--stop-stage", "6", "--skip-stages", "4", "--codec", "mel_vq", "--bandwidth", "1.5", "--vocab-size", "40"
    )

    def fitted():
        return [
            (recipe.work / name).read_bytes() for name in ("exp/codec/mel_vq_cb2.npz", "data/lang_bpe_40/bpe.model")
        ]

    first = fitted()
    for number in range(30):
        corpora.add_utterance(
            corpus, f"9-1-{number}", corpora.noise(8000, number), "NEW WORDS " + "A" * number, set_name="more"
        )
    recipe.run("--stop-stage", "6", "--skip-stages", "4", "--train-sets", f"{TRAIN} more")
    assert fitted() == first
    recipe.run("--stop-stage", "6", "--skip-stages", "4", "--train-sets", "more")
    assert all(new != old for new, old in zip(fitted(), first, strict=True))


def test_all_three_training_parts_give_train_all_shuf(tmp_path, tiny_teacher):
    parts = ["train-clean-100", "train-clean-360", "train-other-500"]
    for speaker, part in enumerate(parts):
        for number in range(4):
            corpora.add_utterance(tmp_path / "c", f"{speaker}-1-{number}", corpora.noise(16000, number), set_name=part)
    recipe = corpora.recipe_for(
        tmp_path / "c", "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2"
    )
    recipe.run("--train-sets", " ".join(parts), "--skip-stages", "5 6")
    for folder in ("fbank", VQ):
        in_order = {name: cut for part in parts for name, cut in recipe.records(folder, part).items()}
        shuffled = recipe.records(folder, "train-all-shuf")
        assert shuffled == in_order and list(shuffled) != list(in_order)
