"""One epoch through an icefall data module, with a line of JSON for each batch.

data_module.py MODULE.CLASS TRAIN_METHOD DEV_METHOD [its options]
"""

import argparse
import importlib
import json
import sys

from lhotse.cut import MixedCut
from lhotse.dataset.collation import collate_custom_field

name, train, dev, *options = sys.argv[1:]
kind = getattr(importlib.import_module(name.partition(".")[0]), name.partition(".")[2])
kind.add_arguments(parser := argparse.ArgumentParser())
module = kind(parser.parse_args(options))
dev_loader = getattr(module, "valid_dataloaders", None) or module.dev_dataloaders
loaders = {"train": module.train_dataloaders(getattr(module, train)()), "dev": dev_loader(getattr(module, dev)())}
for part, loader in loaders.items():
    for batch in loader:
        if "tokens" in batch:
            found = {"inputs": batch["features"].shape, "tokens": min(map(len, batch["tokens"]))}
            found["audio"] = int(batch["audio_lens"].min())
        else:
            cuts = batch["supervisions"]["cut"]
            found = {"inputs": batch["inputs"].shape, "mixed": sum(isinstance(cut, MixedCut) for cut in cuts)}
            speech = [cut.tracks[0].cut if isinstance(cut, MixedCut) else cut for cut in cuts]
            if speech[0].has_custom("codebook_indexes"):
                found["indexes"] = collate_custom_field(speech, "codebook_indexes", pad_value=-100)[0].shape
        print(json.dumps({"part": part, "cuts": found["inputs"][0], **found}))
