"""Loaded into workers as `sitecustomize`, to stop one in the middle of a chosen fbank shard.

It lets a test strike at an exact moment without the product knowing of tests.
"""

import os
import sys
import time
from pathlib import Path

if "khumbu.executors.worker" in sys.orig_argv and "HOLD_AT_SHARD" in os.environ:
    from khumbu.storage.archives import LilcomChunkyArchive

    archives = []
    write = LilcomChunkyArchive.write

    def write_and_hold(self, name, pieces):
        result = write(self, name, pieces)
        if self not in archives:
            archives.append(self)
        if len(archives) == int(os.environ["HOLD_AT_SHARD"]):
            Path(os.environ["HOLD_FILE"] + ".new").write_text(str(os.getpid()))
            os.rename(os.environ["HOLD_FILE"] + ".new", os.environ["HOLD_FILE"])
            time.sleep(300)
        return result

    LilcomChunkyArchive.write = write_and_hold
