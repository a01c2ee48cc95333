"""The page's audio is that of the same seconds when the file is read through."""

import numpy as np
import pytest
import soundfile

from khumbu.review.excerpts import Excerpts
from support import corpora


@pytest.mark.parametrize(("ending", "subtype"), [("flac", None), ("mp3", None), ("ogg", "VORBIS"), ("ogg", "OPUS")])
def test_excerpts_in_any_order(spoken_corpus, tmp_path, ending, subtype):
    path = corpora.write_audio(tmp_path / f"a.{ending}", corpora.speech(spoken_corpus, 16000, 70), subtype=subtype)
    whole, excerpts = soundfile.read(path, dtype="float32")[0], Excerpts()
    for start in (58, 0, 0.5, 66, 29, 29):
        found, expected = excerpts.samples(str(path), start, start + 4, 16000), whole[int(start * 16000) :][:64000]
        assert np.square(found - expected).sum() < 1e-3 * np.square(expected).sum()
