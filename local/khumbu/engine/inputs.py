"""The keys of a task's inputs are names. How messages say them is free to change, and redoes nothing."""

from khumbu.code.fingerprint import versions_of

CODE, PACKAGES = "code", "packages"  # a user's own, and what that imports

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
    PACKAGES: "a package that it imports",
    "lent": "the part's results",
    "codec_model": "the codec's model",
    "work_dir": "the work directory's path",
}


def what_changed(names: list[str]) -> str:
    words = dict.fromkeys(_WORDS.get(name, f"the {name.replace('_', ' ')}") for name in names)
    return "its code was edited" if CODE in names else f"{', '.join(words)} changed"


def code_inputs(code: str, imports: tuple[str, ...]) -> dict[str, str]:
    """For a task that runs a user's code."""
    inputs = {CODE: code, PACKAGES: versions_of(imports)}
    return {name: value for name, value in inputs.items() if value}
