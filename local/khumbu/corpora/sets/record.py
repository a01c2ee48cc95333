"""What a work directory remembers of a corpus that it divides: the set of every utterance, also of those now gone."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.corpus import SETS
from khumbu.corpora.sets.copies import PRINT
from khumbu.corpora.sets.utterances import UTTERANCE
from khumbu.digests import rank
from khumbu.errors import UserError
from khumbu.storage.atomic import replacing

FORMAT_VERSION = 1


def read_record(path: Path) -> tuple[Array, Array]:
    """The rows, and their fingerprints."""
    try:
        with np.load(path) as stored:
            if stored["format"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer khumbu. Update this one, or use another --work-dir.")
            return stored["rows"], stored["prints"]
    except FileNotFoundError:
        return np.zeros(0, UTTERANCE), np.zeros(0, PRINT)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise UserError(
            f"{path}, which says what set each utterance is in, is damaged ({error}). "
            "Restore it, or delete it to divide the corpus afresh."
        ) from None


def write_record(path: Path, rows: Array, prints: Array) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, format=FORMAT_VERSION, rows=rows, prints=prints)


def record_ids(path: Path, ids: Iterable[tuple[str, str]]) -> None:
    """From (id, set) alone."""
    rows = np.fromiter(((rank(name), 0, 0, False, 0, SETS.index(set_name)) for name, set_name in ids), UTTERANCE)
    write_record(path, rows, np.zeros(len(rows), PRINT))
