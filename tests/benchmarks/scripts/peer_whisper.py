"""faster-whisper by itself, in int8 and greedy, which is its fastest on a CPU.

peer_whisper.py batched|sequential MODEL AUDIO    # with word times
peer_whisper.py utterances MODEL CHAPTERS         # prints a supervision for each true utterance
"""

import json
import sys
from pathlib import Path

import soundfile
from faster_whisper import BatchedInferencePipeline, WhisperModel

way, folder, source = sys.argv[1:]
model, greedy = WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=1), {"beam_size": 1, "temperature": 0}
found = []
if way == "utterances":
    for path in Path(source).glob("audio/*.mp3"):
        samples, rate = soundfile.read(path, dtype="float32")
        for line in Path(source, f"truth/{path.stem}.utterances.tsv").read_text().splitlines():
            start, end = map(float, line.split("\t")[:2])
            said, _ = model.transcribe(
                samples[round(start * rate) : round(end * rate)], "en", without_timestamps=True, **greedy
            )
            found.append(
                {
                    "recording_id": path.stem,
                    "start": start,
                    "duration": end - start,
                    "text": "".join(each.text for each in said),
                }
            )
else:
    engine = BatchedInferencePipeline(model) if way == "batched" else model
    found = [each.text for each in engine.transcribe(source, vad_filter=True, word_timestamps=True, **greedy)[0]]
print(json.dumps(found))
