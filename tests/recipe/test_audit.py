"""local/audit_transcripts.py, and stage 3 leaving out what it is asked to. A benchmark has it on real speech."""

import csv
import itertools

import numpy as np
import pytest
import soundfile
import soxr

from khumbu.audit.mismatch import IMPOSSIBLE, Speller, mismatch
from khumbu.cuts.exclusion import listed_ids
from support import corpora
from support.corpora import DEV, TRAIN
from support.driving import rewritten


def ranked(recipe):
    with (recipe.work / "exp/audit/ranked.tsv").open(newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


def test_flags_ranks_and_drops_only_when_asked(recipe, corpus, tiny_teacher, tmp_path):
    held_out = sorted((corpus / DEV).rglob("*.flac"))
    speech, other = (soundfile.read(path)[0] for path in held_out[:2])
    corpora.add_utterance(corpus, "7-1-silent", corpora.noise(32000, level=1e-4))
    corpora.add_utterance(corpus, "7-1-clipped", (20 * corpora.speech(corpus / TRAIN, 16000, 1.5)).clip(-1, 1) / 2)
    corpora.add_utterance(corpus, "7-1-rushed", speech[:8000], "=A" * 200)
    corpora.add_utterance(corpus, "7-1-copy", soxr.resample(other, 16000, 22050) / 3, rate=22050, suffix=".ogg")
    corpora.add_utterance(corpus, "7-1-foreign", speech[:20000], "你好世界")
    corpora.add_utterance(corpus, "100-9-shared", corpora.noise(16000), set_name=DEV)
    recipe.run("--stop-stage", "4", "--perturb-speed")
    assert "Run local/audit_transcripts.py first" in recipe.fail("--stop-stage", "3", "--max-audit-score", "5")
    result = recipe.script("audit_transcripts.py", "--teacher", tiny_teacher, "--cmd", "run.pl", "--nj", "1")
    assert result.returncode == 0 and "the audit: utterances in 34 " in result.stdout, result.stderr
    rows = ranked(recipe)
    flagged = {}
    for name, row in rows.items():
        for flag in filter(None, row["flags"].split("; ")):
            flagged.setdefault(flag.split()[0], set()).add(name)
    assert flagged.pop("speaker") == {name for name in rows if name.startswith("100-")}
    assert flagged == {
        "silence": {"7-1-silent"},
        "clipping": {"7-1-clipped"},
        "speaking": {"7-1-rushed"},
        "not": {"7-1-foreign"},
    }
    scores = [float(row["score"] or -1) for row in rows.values()]
    assert scores == sorted(scores, reverse=True) and scores[0] == float(rows["7-1-rushed"]["score"]) == IMPOSSIBLE
    assert rows["7-1-rushed"]["text"].startswith("'=A")
    assert (
        recipe.run("--stop-stage", "4").count("up to date") == 5
        and "\nteacher:" not in (recipe.work / "settings.yaml").read_text()
    )

    before, audited = set(recipe.records("fbank")), recipe.snapshot("state/stamps/audit/**/*")
    (tmp_path / "ids").write_text(f"7-1-silent\n{held_out[0].stem}\nmistyped\n")
    output = recipe.run("--stop-stage", "4", "--exclude-ids", tmp_path / "ids", "--max-audit-score", "999")
    assert (
        "named in --exclude-ids: 2" in output and "over --max-audit-score: 1" in output and "1 of the 3 ids" in output
    )
    assert before - set(recipe.records("fbank")) == {
        f"7-1-{n}{s}" for n in ("silent", "rushed") for s in ("", "_sp0.9", "_sp1.1")
    }
    assert "up to date" in recipe.script("audit_transcripts.py").stdout and recipe.script("validate.py").returncode == 0

    assert f"{DEV} lacks 1 utterances" in output
    assert "up to date" in recipe.script("audit_transcripts.py", "--only-sets", DEV).stdout and ranked(recipe) == rows
    corpus = corpus.rename(tmp_path / "moved")
    assert recipe.script("relocate.py", "--corpus-dir", corpus).returncode == 0
    assert recipe.run("--stop-stage", "4").count("up to date") == 5 and "/moved/" in ranked(recipe)["7-1-copy"]["audio"]

    corpora.remove_utterance(corpus, "7-1-foreign")
    assert "older than the text or audio" in recipe.fail("--stop-stage", "3")
    assert recipe.script("audit_transcripts.py").returncode == 0
    assert (
        len([name for name in rewritten(audited, recipe.snapshot("state/stamps/audit/**/*")) if "/shards/" in name])
        <= 2
    )
    recipe.run("--stop-stage", "3")


def test_it_judges_the_cuts_as_steps_have_changed_them(recipe, corpus, tiny_teacher):
    """A text that is too long for its audio scores 1000, and no other scores over 999."""
    speech = corpora.speech(corpus / TRAIN, 16000, 0.5)
    corpora.add_utterance(corpus, "7-1-mended", speech, "A" * 200)
    corpora.add_utterance(corpus, "7-1-rushed", speech[::-1], "B" * 200)
    recipe.run("--stop-stage", "2", "--perturb-speed", "--shard-seconds", "10")
    assert recipe.script("audit_transcripts.py", "--teacher", tiny_teacher).returncode == 0
    recipe.run("--stop-stage", "4", "--max-audit-score", "999")
    kept, audited = set(recipe.records("fbank")), recipe.snapshot("state/stamps/audit/**/shards/*")
    assert not {"7-1-mended", "7-1-rushed"} & kept

    spoilt = min(kept)
    (recipe.work / "corrections.tsv").write_text(f"id\ttext\n7-1-mended\tHI\n{spoilt}\t{'C' * 2000}\n")
    assert "over --max-audit-score" in recipe.run("--stop-stage", "4")
    now = {name for name in recipe.records("fbank") if "_sp" not in name}
    assert now == {name for name in kept if "_sp" not in name} - {spoilt} | {"7-1-mended"}
    assert ranked(recipe)["7-1-mended"]["text"] == "HI" and float(ranked(recipe)[spoilt]["score"]) == IMPOSSIBLE
    assert 0 < len(rewritten(audited, recipe.snapshot("state/stamps/audit/**/shards/*"))) <= 2 < len(audited)

    recipe.run("--stop-stage", "4", "--max-audit-score", "", "--keep", "audit<=999", "--report", "true")
    cuts = recipe.records("fbank")
    assert {name for name in cuts if "_sp" not in name} == now and recipe.script("validate.py").returncode == 0
    assert cuts["7-1-mended_sp0.9"]["custom"]["audit"] == float(ranked(recipe)["7-1-mended"]["score"])

    recipe.run("--stop-stage", "4", "--keep", "")
    assert "up to date" in recipe.script("audit_transcripts.py").stdout and "7-1-rushed" in recipe.records("fbank")
    (recipe.work / "corrections.tsv").unlink()
    recipe.run("--stop-stage", "4", "--keep", "audit<=999")
    assert set(recipe.records("fbank")) == kept


def test_the_score_equals_a_sum_over_all_paths():
    logits = np.random.default_rng(0).normal(size=(5, 3)) * 3
    probs, sums = np.exp(logits) / np.exp(logits).sum(1, keepdims=True), {}
    for path in itertools.product(range(3), repeat=5):
        said = tuple(token for token, _ in itertools.groupby(path) if token)
        sums[said] = sums.get(said, 0) + probs[range(5), path].prod()
    heard = tuple(token for token, _ in itertools.groupby(logits.argmax(1)) if token)
    for text, probability in sums.items():
        expected = max(0, np.log(sums[heard] / probability)) / max(1, len(text)) ** 0.5
        assert mismatch(logits, list(text), 0, None) == pytest.approx(expected, abs=1e-6)


def test_text_is_spelt_in_the_teachers_letters():
    spell = Speller({letter: number for number, letter in enumerate(" 'ACEFINOSTW")})
    assert spell("Café, it\u2019s 2!") == spell("CAFE IT'S TWO") and spell("да") is None


@pytest.mark.parametrize(
    "data",
    [
        b"a-1\n=b\n",
        b'score,ID\n"1,5",a-1\n2,=b\n',
        "a-1 SOME, WORDS\r\n\r\n=b_sp0.9 MORE".encode("utf-16"),
        b"id\tset\tscore\na-1\ttrain\t9\n'=b\ttrain\t8\n",
        b'\xef\xbb\xbf"id";"why"\n# checked\n"a-1";"noise; loud"\n  =b;wrong\n;\n',
    ],
)
def test_lists_of_ids_as_people_save_them(data, tmp_path):
    (tmp_path / "ids").write_bytes(data)
    ids, count = listed_ids(tmp_path / "ids")
    assert (ids["a-1"], ids["=b"], count) == (0, 1, 2)
