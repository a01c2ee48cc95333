"""lhotse, from GigaSpeech.json to shuffled cuts at three speeds, writing the manifests that stages 1-3 write.

    lhotse_cuts.py CORPUS OUT

Everything is held in memory, which is its fastest way, and nothing is validated.
"""

import json
import random
import re
import sys
from pathlib import Path

from lhotse import CutSet, RecordingSet, SupervisionSet
from lhotse.recipes.gigaspeech import parse_utterance

corpus, out = map(Path, sys.argv[1:])
garbage = re.compile("<(SIL|MUSIC|NOISE|OTHER)>")
punctuation = re.compile("<(COMMA|PERIOD|QUESTIONMARK|EXCLAMATIONPOINT)>")

parsed = [parse_utterance(audio, corpus) for audio in json.loads((corpus / "GigaSpeech.json").read_text())["audios"]]
recordings = RecordingSet.from_recordings(recording for recording, _ in parsed)
supervisions = SupervisionSet.from_segments(segment for _, segments in parsed for segment in segments)
recordings.to_file(out / "recordings.jsonl.gz")
supervisions.to_file(out / "supervisions.jsonl.gz")

kept = [segment for segment in supervisions if not garbage.search(segment.text)]
for segment in kept:
    segment.text = " ".join(punctuation.sub(" ", segment.text).split())
supervisions = SupervisionSet.from_segments(segment for segment in kept if segment.text)
supervisions.to_file(out / "normalized.jsonl.gz")

plain = CutSet.from_manifests(recordings, supervisions).trim_to_supervisions(keep_overlapping=False).to_eager()
cuts = [*plain, *plain.perturb_speed(0.9), *plain.perturb_speed(1.1)]
random.Random(0).shuffle(cuts)
CutSet.from_cuts(cuts).to_file(out / "cuts.jsonl.gz")
