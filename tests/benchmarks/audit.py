"""The audit on real speech with a tenth of its transcripts spoiled. Its threshold was set on DEV alone."""

import csv
import json
import sys
from collections import Counter

import numpy as np

from benchmarks.measuring import ROOT, run_sh, timed
from khumbu.audit.ranking import SUSPECT_SCORE
from khumbu.text.tags import GARBAGE_TAG, strip_tags

_KINDS = "swapped", "last quarter cut", "three words changed"


def _spoil(segments, rng):
    """Gives how each spoiled one was."""
    texts = [strip_tags(segment["text_tn"]).split() for segment in segments]
    spoiled, all_words = {}, [word for text in texts for word in text]
    for turn, place in enumerate(rng.choice(len(segments), len(segments) // 10, replace=False)):
        kind, words = _KINDS[turn % 3], list(texts[place])
        if kind == "swapped":
            words = texts[(place + rng.integers(1, len(texts))) % len(texts)]
        elif kind == "last quarter cut":
            del words[-max(1, round(len(words) / 4)) :]
        else:
            for at in rng.choice(len(words), min(3, len(words)), replace=False):
                words[at] = rng.choice([word for word in all_words if word != words[at]])
        segments[place]["text_tn"], spoiled[segments[place]["sid"]] = " ".join(words), kind
    return spoiled


def audit(inputs):
    """Gives whether it finds 90% of TEST's, with under 2% false alarms."""
    source, corpus, work = inputs.corpora / "GigaSpeech", inputs.fresh("spoiled"), inputs.fresh("work")
    metadata, spoiled = json.loads((source / "GigaSpeech.json").read_text()), {}
    for name in ("{DEV}", "{TEST}"):
        segments = [each for audio in metadata["audios"] for each in audio["segments"] if name in each["subsets"]]
        usable = [
            each for each in segments if not GARBAGE_TAG.search(each["text_tn"]) and strip_tags(each["text_tn"]).split()
        ]
        spoiled |= _spoil(usable, np.random.default_rng(0))
    (corpus / "GigaSpeech.json").write_text(json.dumps(metadata))
    (corpus / "audio").symlink_to(source / "audio")
    run_sh(
        work,
        "--recipe",
        "gigaspeech",
        "--corpus-dir",
        corpus,
        "--train-sets",
        "",
        "--stop-stage",
        2,
        "--shard-seconds",
        300,
    )
    output = timed(
        sys.executable, ROOT / "local/audit_transcripts.py", "--work-dir", work, "--device", inputs.device
    ).output
    print(output, file=sys.stderr)
    totals, found = Counter(), Counter()
    with (work / "exp/audit/ranked.tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            totals[key := (row["set"], spoiled.get(row["id"], "right"))] += 1
            found[key] += float(row["score"]) > SUSPECT_SCORE
    print(f"| Over {SUSPECT_SCORE:g} | {' | '.join(_KINDS)} | right |\n|-|-|-|-|-|")
    for name in ("DEV", "TEST"):
        print(
            f"| {name} |",
            " | ".join(f"{found[name, kind]} of {totals[name, kind]}" for kind in (*_KINDS, "right")),
            "|",
        )
    caught, wrong = (sum(counts["TEST", kind] for kind in _KINDS) for counts in (found, totals))
    return caught >= 0.9 * wrong and found["TEST", "right"] < 0.02 * totals["TEST", "right"]
