"""The corpus readers, by the name that a recipe's conf.yaml gives."""

from khumbu.corpora.aishell import Aishell
from khumbu.corpora.baker import Baker
from khumbu.corpora.combined import CombinedCorpus
from khumbu.corpora.corpus import Corpus
from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.demo import DemoCorpus
from khumbu.corpora.gigaspeech import GigaSpeech
from khumbu.corpora.icefall import IcefallManifests
from khumbu.corpora.librispeech import LibriSpeech
from khumbu.corpora.libritts import LibriTts, LibriTtsR
from khumbu.corpora.ljspeech import LjSpeech
from khumbu.corpora.longform import LongformCorpus
from khumbu.corpora.musan import Musan
from khumbu.corpora.wenetspeech4tts import WenetSpeech4Tts

CORPORA: dict[str, type[Corpus]] = {
    reader.prefix: reader
    for reader in (
        Aishell,
        Baker,
        CombinedCorpus,
        CustomCorpus,
        DemoCorpus,
        GigaSpeech,
        IcefallManifests,
        LibriSpeech,
        LibriTts,
        LibriTtsR,
        LjSpeech,
        LongformCorpus,
        Musan,
        WenetSpeech4Tts,
    )
}
