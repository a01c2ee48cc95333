"""lhotse's two ways to compute and store fbank features.

lhotse_fbank.py CUTS per-cut|batch DEVICE OUT
"""

import os
import sys

import lhotse

manifest, way, device, out = sys.argv[1:]
cuts = lhotse.load_manifest(manifest).resample(16000).to_eager()
extractor = lhotse.Fbank(lhotse.FbankConfig(device=device))
storage = {"storage_path": f"{out}/features", "storage_type": lhotse.LilcomChunkyWriter}
if way == "per-cut":
    cuts = cuts.compute_and_store_features(extractor, **storage, progress_bar=False)
else:
    # On one core, short batches and no loader processes are its fastest settings.
    batching = {"batch_duration": 60, "num_workers": 0} if device == "cpu" else {"num_workers": os.cpu_count()}
    cuts = cuts.compute_and_store_features_batch(extractor, **storage, **batching)
cuts.to_file(f"{out}/cuts.jsonl.gz")
