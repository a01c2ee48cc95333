"""Getting the beam search its LM. The stamp's `path` says where that is."""

from khumbu.engine.job import Job
from khumbu.lm.files import arpa_lines, is_binary
from khumbu.lm.kneser_ney import estimate
from khumbu.storage.text_files import TextFiles
from khumbu.text.normalize import normalizer
from khumbu.text.scoring import write_lines
from khumbu.text.vocabulary import WORD_BOUNDARY


def estimate_lm(job: Job) -> None:
    texts = map(normalizer(job.settings["text_rules"]), TextFiles().lines(job.path("source")))
    by_character = job.settings["lm_unit"] == "char"
    sentences = (list(text.replace(" ", WORD_BOUNDARY)) if by_character else text.split() for text in texts)
    write_lines(job.output(job.path("lm")), estimate(sentences, job.settings["lm_order"]))
    job.facts["path"] = job.param("lm", str)


def take_lm(job: Job) -> None:
    """A binary is used where it is. ARPA text is copied, tidied."""
    if is_binary(source := job.path("source")):
        job.facts |= {"path": str(source), "state": job.task.inputs}
        return
    with job.output(job.path("lm")).open("w", encoding="utf-8") as file:
        file.writelines(arpa_lines(source))
    job.facts["path"] = job.param("lm", str)
