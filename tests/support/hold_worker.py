"""Loaded into workers as `sitecustomize`, to stop one in the middle of a chosen fbank shard.

It lets a test strike at an exact moment without the product knowing of tests. Only the first
worker to get there is held, until a file named `released` is put beside HOLD_FILE.
"""

import os
import sys
import time
from pathlib import Path

if "khumbu.engine.executors.worker" in sys.orig_argv[:4] and "HOLD_AT_SHARD" in os.environ:
    from khumbu.storage.archives import LilcomChunkyArchive

    archives, held = [], Path(os.environ["HOLD_FILE"])
    write = LilcomChunkyArchive.write

    def write_and_hold(self, name, pieces):
        result = write(self, name, pieces)
        if self not in archives:
            archives.append(self)
        if len(archives) == int(os.environ["HOLD_AT_SHARD"]) and not held.exists():
            held.with_suffix(".new").write_text(str(os.getpid()))
            held.with_suffix(".new").rename(held)
            deadline = time.monotonic() + 300
            while not held.with_name("released").exists() and time.monotonic() < deadline:
                time.sleep(0.05)
        return result

    LilcomChunkyArchive.write = write_and_hold
