"""The keys of a task's inputs are names. How messages say them is free to change, and redoes nothing."""

from collections.abc import Mapping

CODE = "code"  # a user's own

_WORDS = {
    "audio": "the audio or its cuts",
    "corpus_files": "the corpus's files",
    "corpus_folder": "the corpus's folder",
    "exclude_ids": "--exclude-ids",
    "fields": "the measures",
    "imported_features": "the features from elsewhere",
    "imported_files": "the files from elsewhere",
    "inodes": "the corpus's files",
    "paths": "the corpus's or the work directory's path",
    "teacher_files": "the teacher's files",
    "held_out": "dev or test",
    "overlaps": "the audio that the sets share",
    "lent": "the part's results",
    "codec_model": "the codec's model",
    "work_dir": "the work directory's path",
}

# Format 1's keys. They must stay as they are, since archives are named after digests that have them.
_IN_FORMAT_1 = {
    name: f"the {name.replace('_', ' ')}"
    for name in """archive attempt audio_files audit centres checkpoint corpus cuts fbank_cuts features files labels
        languages manifest phonemes posteriors recordings sample scores sets shards supervisions tables text
        training_cuts training_text vocabulary weights word_list""".split()  # noqa: SIM905
} | {
    "audio": "the audio or its cuts",
    "codec_cuts": "the codec's cuts",
    "codec_model": "the codec's model",
    "corpus_files": "the corpus's files",
    "corpus_folder": "the corpus's folder",
    "data_files": "its files",
    "exclude_ids": "--exclude-ids",
    "exported_audio": "the audio",
    "imported_features": "the features from elsewhere",
    "imported_files": "the files from elsewhere",
    "inodes": "the files that those names stand for",
    "lm": "the LM",
    "other_manifests": "the list of other manifests",
    "parts": "its parts",
    "paths": "the corpus's or the work directory's path",
    "run_record": "the run's record",
    "set_list": "the list of sets",
    "source": "its source",
    "teacher_files": "the teacher's files",
    "teacher_wer": "the teacher's WER",
    "work_dir": "the work directory's path",
}
_FROM_FORMAT_1 = {old: name for name, old in _IN_FORMAT_1.items()}


def what_changed(names: list[str]) -> str:
    words = dict.fromkeys(_WORDS.get(name, f"the {name.replace('_', ' ')}") for name in names)
    return "its code was edited" if CODE in names else f"{', '.join(words)} changed"


def from_format_1(inputs: Mapping[str, str]) -> dict[str, str]:
    return {_FROM_FORMAT_1.get(key, key): value for key, value in inputs.items()}


def for_digest(inputs: Mapping[str, str]) -> dict[str, str]:
    return {_IN_FORMAT_1.get(key, key): value for key, value in inputs.items()}
