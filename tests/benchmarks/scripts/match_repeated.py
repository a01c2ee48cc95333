"""Segments a work directory's stored posteriors, repeated to the length of one long recording.

match_repeated.py WORK TEXT HOURS
"""

import itertools
import json
import string
import sys
from pathlib import Path

from khumbu.corpora.corpus import Segment
from khumbu.longform.matching import Matcher
from khumbu.longform.recognition import TICKS, Recognition
from khumbu.longform.script import Alphabet, Script
from khumbu.longform.segmenting import Segmenter
from khumbu.storage import jsonl
from khumbu.text.languages import ENGLISH
from khumbu.timed_text.cues import Cue

work, text, hours = sys.argv[1:]
files = sorted(Path(work).glob("state/interim/manifests/*/heard/shards/*"))
stretches = [heard for file in files for _, heard in jsonl.read(file, tuple[str, Recognition])]
for each in stretches:
    each.levels += bytes(len(each.levels) % 2)  # to whole frames
rounds = float(hours) * 3600 * TICKS / sum(len(each.levels) for each in stretches)
heard = Recognition.joined(itertools.islice(itertools.cycle(stretches), round(rounds * len(stretches))))
matcher = Matcher(Script([Cue(0, None, Path(text).read_text())], ENGLISH, Alphabet(string.ascii_lowercase)))
outcome = Segmenter(Segment("talk"), seconds := len(heard.levels) / TICKS, 2, 20).with_text(heard, matcher, text)
print(json.dumps(f"{sum(each.end - each.start for each in outcome.segments) / seconds:.1%} of the audio is kept"))
