"""Prints a score of some clips, and the seconds that they took once all was loaded.

score_clips.py khumbu|peer dnsmos|loudness CLIP...
"""

import json
import sys
import time

import soundfile

side, score, *paths = sys.argv[1:]
if side == "khumbu":
    from khumbu.scores import dnsmos, signal

    measure = dnsmos.Dnsmos() if score == "dnsmos" else lambda samples: signal.integrated_loudness(samples, 16000)
elif score == "dnsmos":
    import onnxruntime
    from speechmos import dnsmos

    # It would start a thread for each core of the machine.
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    dnsmos.ort.InferenceSession = lambda path, session=onnxruntime.InferenceSession: session(path, options)

    def measure(samples):
        return dnsmos.run(samples, 16000)["ovrl_mos"]
else:
    import pyloudnorm

    measure = pyloudnorm.Meter(16000).integrated_loudness

clips = [soundfile.read(path, dtype="float32")[0] for path in paths]
measure(clips[0][:160_000])
started = time.perf_counter()
values = [float(measure(clip)) for clip in clips]
print(json.dumps({"values": values, "seconds": time.perf_counter() - started}))
