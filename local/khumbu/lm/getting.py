"""Getting the beam search its LM. The stamp's `path` says where that is."""

from collections.abc import Callable
from functools import partial

from khumbu.engine.job import Job
from khumbu.lm.files import arpa_lines, is_binary
from khumbu.lm.kneser_ney import estimate
from khumbu.storage.text_files import TextFiles
from khumbu.text.normalize import normalizer
from khumbu.text.profile import language_in
from khumbu.text.scoring import write_lines
from khumbu.text.symbols import WORD_BOUNDARY


def estimate_lm(job: Job) -> None:
    normalize = normalizer(job.settings["text_rules"], language_in(job.settings))
    sentences = map(_units(job), map(normalize, TextFiles().lines(job.path("source"))))
    write_lines(job.output(job.path("lm")), estimate(sentences, job.settings["lm_order"]))
    job.facts["path"] = job.param("lm", str)


def _units(job: Job) -> Callable[[str], list[str]]:
    """Words, or else the student's own tokens."""
    if "pieces" in job.settings:
        import sentencepiece

        model = (job.work.root / job.settings["pieces"]).read_bytes()
        return partial(sentencepiece.SentencePieceProcessor(model_proto=model).encode, out_type=str)
    return str.split if job.settings["lm_unit"] == "word" else lambda text: list(text.replace(" ", WORD_BOUNDARY))


def take_lm(job: Job) -> None:
    """A binary is used where it is. ARPA text is copied, tidied."""
    if is_binary(source := job.path("source")):
        job.facts |= {"path": str(source), "state": job.task.inputs}
        return
    with job.output(job.path("lm")).open("w", encoding="utf-8") as file:
        file.writelines(arpa_lines(source))
    job.facts["path"] = job.param("lm", str)
