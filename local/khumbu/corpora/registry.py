"""The corpus readers, by the name that a recipe's conf.yaml gives."""

from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from khumbu.corpora.aishell import Aishell
from khumbu.corpora.baker import Baker
from khumbu.corpora.corpus import Corpus
from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.demo import DemoCorpus
from khumbu.corpora.gigaspeech import GigaSpeech
from khumbu.corpora.icefall import IcefallManifests
from khumbu.corpora.librispeech import LibriSpeech
from khumbu.corpora.libritts import LibriTts, LibriTtsR
from khumbu.corpora.ljspeech import LjSpeech
from khumbu.corpora.musan import Musan
from khumbu.corpora.wenetspeech4tts import WenetSpeech4Tts
from khumbu.engine.job import Job
from khumbu.engine.stage import Run
from khumbu.errors import UserError, did_you_mean
from khumbu.paths import WorkDir
from khumbu.settings.schema import Settings

CORPORA: dict[str, type[Corpus]] = {
    reader.prefix: reader
    for reader in (
        Aishell,
        Baker,
        CustomCorpus,
        DemoCorpus,
        GigaSpeech,
        IcefallManifests,
        LibriSpeech,
        LibriTts,
        LibriTtsR,
        LjSpeech,
        Musan,
        WenetSpeech4Tts,
    )
}

# Tasks on the driver take the reader that they were planned with, so a corpus is read once for all its sets.
_planned_with: WeakValueDictionary[WorkDir, Corpus] = WeakValueDictionary()


def corpus_class(name: str) -> type[Corpus]:
    if name not in CORPORA:
        raise UserError(
            f"the recipe's conf.yaml names the corpus {name!r}, which has no reader.{did_you_mean(name, CORPORA)}"
        )
    return CORPORA[name]


def _reader_name(run: Run) -> str:
    """Without a copy of the corpus, fbank manifests made elsewhere say what it holds."""
    from_manifests = run.settings.fbank_dir and not run.settings.corpus_dir
    return IcefallManifests.prefix if from_manifests else run.configuration.recipe.corpus


def corpus_of(run: Run) -> Corpus:
    """One reader until the run forgets, so that the corpus's files are looked over once for all checks."""
    key = "corpus", run.work.prefix
    if key not in run.memory:
        run.memory[key] = _planned_with[run.work] = corpus_class(_reader_name(run))(run.settings, run.work)
    corpus: Corpus = run.memory[key]
    return corpus


def corpus_params(run: Run) -> dict[str, Any]:
    """The params from which `corpus_in` makes the same reader."""
    return {"corpus": _reader_name(run), "settings": msgspec.to_builtins(run.settings, enc_hook=str)}


def corpus_in(job: Job) -> Corpus:
    settings = msgspec.convert(job.task.params["settings"], Settings, dec_hook=lambda _, text: Path(text))
    reader, planned = corpus_class(job.param("corpus", str)), _planned_with.get(job.work)
    return planned if type(planned) is reader and planned.settings == settings else reader(settings, job.work)
