"""The beam search beside flashlight-text called directly, and beside pyctcdecode, on a student's stored posteriors.

    tests/benchmarks/run.sh decoding --student WORK/exp/asr/TAG

Stage 12 must have run, for a student of characters with a word LM. It takes the last set that was decoded.
"""

import ast
import json
from functools import partial

import h5py
import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from benchmarks.measuring import best_seconds
from khumbu.asr.beam_search import BEAM_THRESHOLD, BeamSearch
from khumbu.asr.vocabulary import Vocabulary
from khumbu.lm.files import MARKERS, words_of
from khumbu.text.scoring import Score

# Our widest takes about as long as pyctcdecode's.
_OUR_BEAMS, _THEIR_BEAMS = (8, 16, 24, 32, 50, 70, 100, 200, 300), (8, 32, 100)


def _direct(vocabulary, lm_path, alpha, beta, beam):
    words = [word for word in words_of(lm_path) if word not in MARKERS]
    lm, space, size = KenLM(str(lm_path), Dictionary([*words, "<unk>"])), vocabulary.space, len(vocabulary.tokens)
    trie = flashlight.Trie(size, space)
    for number, word in enumerate(words):
        trie.insert([*vocabulary.encode(word), space], number, lm.score(lm.start(True), number)[1])
    trie.smear(flashlight.SmearingMode.MAX)
    weights = alpha, beta, -np.inf, 0.0
    options = flashlight.LexiconDecoderOptions(beam, size, BEAM_THRESHOLD, *weights, True, flashlight.CriterionType.CTC)
    decoder = flashlight.LexiconDecoder(options, trie, lm, space, 0, len(words), [], False)
    closing = np.where(np.arange(size) == space, 0, -1e4)

    def search(log_probs):
        scores = np.vstack([log_probs, closing], dtype=np.float32)
        best = max(decoder.decode(scores.ctypes.data, *scores.shape), key=lambda result: result.score)
        return [words[number] for number in best.words if number >= 0]

    return search


def _pyctcdecode(vocabulary, lm_path, alpha, beta):
    from pyctcdecode import build_ctcdecoder

    labels = ["", "\1", "\2", " ", *vocabulary.tokens[4:]]
    # It weighs natural logarithms.
    decoder = build_ctcdecoder(labels, str(lm_path), alpha=alpha / np.log(10), beta=beta)
    return lambda log_probs, beam: decoder.decode(log_probs.astype(np.float32), beam).split()


def decoding(student):
    """Gives whether ours reaches flashlight's WER in 1.1 times its time, and each of pyctcdecode's in its time."""
    work, runs = student.parents[2], f"decode/{student.name}/averaged"
    stamp = max(
        work.glob(f"state/stamps/{runs}/ctc_beam_search/*/manifest.json"), key=lambda path: path.stat().st_mtime
    )
    stamped, key = json.loads(stamp.read_text()), stamp.parent.name
    alpha, beta = (stamped["settings"][name] for name in ("alpha", "beta"))
    recogs = (work / next(name for name in stamped["outputs"] if "/recogs-" in name)).read_text().splitlines()
    meant = {name: ast.literal_eval(words) for name, _, words in (line.partition(":\tref=") for line in recogs[::2])}
    posteriors = {}
    for path in sorted(work.glob(f"state/interim/{runs}/posteriors/{key}/*.h5")):
        with h5py.File(path) as archive:
            posteriors |= {name: dataset[()] for name, dataset in archive.items()}

    def measure(name, beam, search, repeats=1):
        said, score = {}, Score()
        seconds = best_seconds(lambda: said.update({u: search(each) for u, each in posteriors.items()}), repeats)
        for utterance, words in said.items():
            score.add(utterance, meant[utterance], words)
        print(f"| {name} | {beam} | {score.wer:.2f} | {seconds:.2f} |", flush=True)
        return score.wer, seconds

    print(f"{key}, alpha {alpha:g}, beta {beta:g}\n\n| Decoder | Beam | WER | Seconds |\n|-|-|-|-|")
    vocabulary, lm = Vocabulary(student), student / "decode/lm.arpa"
    search = partial(BeamSearch(vocabulary, lm), alpha=alpha, beta=beta, cutoff_top_n=40)
    ours = [measure("khumbu", beam, partial(search, beam_size=beam), 2) for beam in _OUR_BEAMS]
    direct = measure("flashlight-text", _THEIR_BEAMS[-1], _direct(vocabulary, lm, alpha, beta, _THEIR_BEAMS[-1]), 2)
    other = _pyctcdecode(vocabulary, lm, alpha, beta)
    theirs = [measure("pyctcdecode", beam, partial(other, beam=beam)) for beam in _THEIR_BEAMS]
    targets = [*theirs, (direct[0], 1.1 * direct[1])]
    return all(any(wer <= their_wer and seconds <= limit for wer, seconds in ours) for their_wer, limit in targets)
