"""All that the stages have made of a shard's cuts, gathered for an export."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from khumbu.cuts.shards import CutSource
from khumbu.errors import Rejected
from khumbu.manifests import Cut, Features, StoredArray, TemporalArray, resampled
from khumbu.steps.index import Reader, ShardFiles, ShardIndex, StoredFeatures, StoredField, with_fields

Stored = Features | StoredArray | TemporalArray


class Gathered(NamedTuple):
    cut: Cut
    phonemes: list[str] | None
    arrays: dict[str, Stored]


class ShardResults(msgspec.Struct):
    cuts: CutSource
    fields: list[StoredField]
    fbank: StoredFeatures | None = None
    codes: StoredFeatures | None = None
    codes_of_copies: StoredFeatures | None = None
    phonemes: ShardFiles | None = None
    indexes: list[StoredField] = []  # of each teacher

    def of_arrays(self) -> list[ShardFiles]:
        """Their indexes have each array's checksum."""
        stored = (
            self.fbank,
            self.codes,
            self.codes_of_copies,
            *self.indexes,
            *(each for each in self.fields if not each.keys),
        )
        return [files for each in stored if each for files in each.files or ()]

    def gatherer(self, job: Reader, rate: int | None) -> Callable[[Cut], Gathered]:
        """It raises Rejected for a cut that a stage could not hear."""
        stored = self.fbank, self.codes, self.codes_of_copies
        fbank, codes, codes_of_copies = (each.attacher(job, 0) if each else None for each in stored)
        phonemes = self.phonemes and ShardIndex(job, self.phonemes)
        indexes = [(field, ShardIndex(job, field.files[0])) for field in self.indexes]
        measured = with_fields(job, self.fields, 0, lambda cut: cut)

        def gather(cut: Cut) -> Gathered:
            cut, tokens = measured(cut), None
            arrays: dict[str, Stored | None] = {
                "fbank": fbank(msgspec.structs.replace(cut)).features if fbank else None
            }
            if own_codes := codes if cut.speed == 1 else codes_of_copies:
                arrays["codes"] = own_codes(msgspec.structs.replace(cut)).features
            arrays |= {field.name: index.array(index.row(cut), cut, field.frame_shift) for field, index in indexes}
            arrays |= {name: each for name, each in (cut.custom or {}).items() if isinstance(each, Stored)}
            with suppress(Rejected):  # a text without phonemes is still a text
                tokens = phonemes.row(cut, of_its_original=True).tokens if phonemes else None
            cut = resampled(cut, rate or cut.sampling_rate)
            return Gathered(cut, tokens or None, {name: each for name, each in arrays.items() if each})

        return gather
