"""--recipe combined."""

import shutil
from collections import Counter

import numpy as np
import pytest

from support import corpora
from support.corpora import DEV, TRAIN
from support.driving import Recipe, assert_same_arrays
from support.long_recordings import at_16k, joined
from support.students import TINY

VQ = "vq_fbank_layer2_cb2"


@pytest.fixture
def other(finished_once, spoken_corpus, tmp_path):
    """It has the first part's ids, a speaker of the same name, and a copy of one of its dev clips."""
    name = next(iter(first := finished_once.records("cuts")))
    speaker, rows = first[name]["supervisions"][0]["speaker"], ["id,path,speaker,text"]
    for number, own in enumerate((name, "x", "y")):
        corpora.write_audio(tmp_path / f"b/corpus/{number}.wav", corpora.noise(30000 + 1000 * number, number))
        rows.append(f"{own},{number}.wav,{speaker},ÉTÉ")
    shutil.copy(next((spoken_corpus / DEV).rglob("*.flac")), tmp_path / "b/corpus/leak.flac")
    (tmp_path / "b/corpus/list.csv").write_text("\n".join([*rows, "leak,leak.flac,z,HELLO"]))
    return corpora.custom_recipe(tmp_path / "b/corpus")


@pytest.mark.long
def test_a_student_trains_on_two_parts_whose_results_stay_in_place(
    finished_once, other, tiny_teacher, tiny_encodec, tmp_path
):
    alike = "--codec-model", tiny_encodec, "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2"
    quantizer = next(finished_once.work.glob("exp/vq/*/*quantizer.pt"))
    other.run("--stop-stage", "9", "--skip-stages", "6", "--perturb-speed", "--quantizer", quantizer, *alike)
    parts = [each.snapshot() for each in (finished_once, other)]
    both = Recipe(tmp_path / "both", "--recipe", "combined", "--parts", f"{finished_once.work} {other.work}")
    output = both.run("--weights", "1 2", "--vocab-size", "50")
    assert "dropped: copies of audio in a dev or test set: 1" in output
    assert (
        not [*both.work.rglob("*.lca"), *both.work.rglob("*.h5")]
        and [finished_once.snapshot(), other.snapshot()] == parts
    )
    for folder in ("fbank", "codec", VQ):
        expected = {f"work-{name}": each for name, each in finished_once.arrays(folder).items()}
        for name, each in other.arrays(folder, "train").items():
            expected |= {} if "leak" in name else {f"b_work-{name}": each, f"b_work-{name}_rep1": each}
        assert_same_arrays(both.arrays(folder, "train"), expected)
    speakers = {(cut.part, cut.supervisions[0].speaker) for cut in both.cuts("fbank", "train")}
    assert all(speaker.startswith(f"{part}-") for part, speaker in speakers) and len(both.records(VQ, "dev")) > 1
    assert "É" in (both.work / "data/lang_bpe_50/tokens.txt").read_text()

    output = both.run("--stage", "10", "--stop-stage", "11", "--label-sets", "codec", "--num-epochs", "1", *TINY)
    assert "repeated by --weights: 9" in output and any(both.work.glob("exp/asr/*distilled*/last.pt"))
    rows = Counter((both.work / "data/hubert/train.tsv").read_text().splitlines()[1:])
    assert Counter(("/b/" in f"/{row}", times) for row, times in rows.items()) == {(False, 1): 20, (True, 2): 3}
    assert both.script("validate.py").returncode == 0

    assert "are for other --parts" in both.fail("--parts", f"{other.work} {finished_once.work}")
    other.run("--stop-stage", "3", "--keep", "id!=x")
    assert "stage 4 (fbank) is not up to date" in both.fail()
    other.run("--stop-stage", "9", "--skip-stages", "6")
    assert "manifests b_work-train: the corpus's files changed" in both.run("--status")
    both.run()
    assert "b_work-x" not in both.records(VQ, "train") and not any(both.work.rglob("*.h5"))


def test_unlike_parts_are_refused_or_recomputed(finished_once, other, tmp_path):
    other.run("--num-mel-bins", "40")
    both = Recipe(tmp_path / "both", "--recipe", "combined", "--parts", f"{finished_once.work} {other.work}")
    assert f"{other.work} has num_mel_bins 40, not 80" in both.fail()
    both.run("--recompute", "--stop-stage", "4")
    cuts = both.cuts("fbank", "train")
    assert {(cut.part, cut.features.storage_path.startswith(str(both.work))) for cut in cuts} == {
        ("work", False),
        ("b_work", True),
    }
    assert all(np.shape(cut.load_features())[1] == 80 for cut in cuts) and both.manifest("fbank", f"work-{TRAIN}")
    for parts, message in (
        (f"{other.work} {other.work}", "named twice"),
        (tmp_path, "no work directory"),
        (both.work, "itself"),
    ):
        assert message in Recipe(tmp_path / "third", "--recipe", "combined", "--parts", parts).fail()


def test_a_chapter_loses_the_segments_that_another_part_tests_on(real_corpora, tmp_path):
    paths = sorted(real_corpora.glob("LibriSpeech/test-clean/*/*/*.flac"))[:9]
    chapter, spans = joined(list(map(at_16k, paths[:8])), pause=1)
    corpora.write_audio(tmp_path / "book/corpus/chapter.mp3", chapter)
    for name, path in (("test/a", paths[2]), ("test/b", paths[5]), ("train/c", paths[8])):
        corpora.write_audio(tmp_path / f"clips/corpus/{name}.flac", at_16k(path))
    parts = [corpora.custom_recipe(tmp_path / name / "corpus") for name in ("clips", "book")]
    parts[0].run("--stop-stage", "3")
    cutting = "--recipe", "longform", "--transcriber", "none", "--speakers", "given", "--max-segment", "8"
    parts[1].run("--stop-stage", "3", *cutting)
    both = Recipe(tmp_path / "both", "--recipe", "combined", "--parts", " ".join(str(each.work) for each in parts))
    assert "share a stretch of audio with a dev or test set" in both.run("--stop-stage", "3")

    def is_clear(cut):
        return all(min(cut.end, end) - max(cut.start, start) < 1 for start, end in (spans[2], spans[5]))

    kept = [cut.id.partition("-")[2] for cut in both.cuts("cuts", "book_work-train")]
    assert kept == [cut.id for cut in parts[1].cuts("cuts", "train") if is_clear(cut)] != []
