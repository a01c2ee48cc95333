"""The corpus readers, by the name that a recipe's conf.yaml gives."""

from pathlib import Path
from typing import Any

import msgspec

from khumbu.corpora.corpus import Corpus
from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.demo import DemoCorpus
from khumbu.corpora.gigaspeech import GigaSpeech
from khumbu.corpora.librispeech import LibriSpeech
from khumbu.corpora.musan import Musan
from khumbu.engine.job import Job
from khumbu.engine.stage import Run
from khumbu.errors import UserError, did_you_mean
from khumbu.settings.schema import Settings

CORPORA: dict[str, type[Corpus]] = {
    "custom": CustomCorpus,
    "demo": DemoCorpus,
    "gigaspeech": GigaSpeech,
    "librispeech": LibriSpeech,
    "musan": Musan,
}


def corpus_class(name: str) -> type[Corpus]:
    if name not in CORPORA:
        raise UserError(
            f"the recipe's conf.yaml names the corpus {name!r}, which has no reader.{did_you_mean(name, CORPORA)}"
        )
    return CORPORA[name]


def corpus_of(run: Run) -> Corpus:
    """One reader until the run forgets, so that the corpus's files are looked over once for all checks."""
    key = "corpus", run.work.prefix
    if key not in run.memory:
        run.memory[key] = corpus_class(run.configuration.recipe.corpus)(run.settings, run.work)
    corpus: Corpus = run.memory[key]
    return corpus


def corpus_params(run: Run) -> dict[str, Any]:
    """The params from which `corpus_in` makes the same reader."""
    return {"corpus": run.configuration.recipe.corpus, "settings": msgspec.to_builtins(run.settings, enc_hook=str)}


def corpus_in(job: Job) -> Corpus:
    settings = msgspec.convert(job.task.params["settings"], Settings, dec_hook=lambda _, text: Path(text))
    return corpus_class(job.param("corpus", str))(settings, job.work)
