"""Whisper's pass over the speech of a stretch, with faster-whisper."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens, merge_punctuations

from khumbu.arrays import Array, Floats
from khumbu.errors import UserError
from khumbu.longform.models import is_letter
from khumbu.longform.recognition import TICKS, Recognition, RecognizedWord
from khumbu.longform.speech import SAMPLES_A_TICK, Span, between_pauses, speech_in
from khumbu.longform.transcribers import load_cublas
from khumbu.models.device import Device
from khumbu.teachers.config import IN_WHISPER
from khumbu.teachers.loops import runs_in_a_loop

LOOP, UNSURE, NO_WORDS = "the transcriber ran in a loop", "the transcriber was unsure", "a voice, but no words"
TOO_LONG = "the transcriber wrote without end"
_WINDOW, _FULL_ENOUGH, _MARGIN, _LONGEST_UNWORDED = 30 * TICKS, 25 * TICKS, 25, 50
_LEAST_LOG_PROBABILITY, _MOST_NO_SPEECH = -1.0, 0.6
# Of its decoder's 448 places, the prompt takes some. CTranslate2 writes half as many tokens as it is allowed.
_MOST_TOKENS, _SHORTEST_HALVED = 440, 8 * TICKS
# large-v3-turbo never says that there is no speech. Over noise it writes a stock phrase, and is unsure how that begins.
_STOCK_PHRASE_WORDS, _SURE_OF_A_PHRASE = 4, 0.5
_LEAST_OF_A_WORD, _EARLIEST_START = 2, 80  # ticks after a pause, and before it
_SURE_OF_LANGUAGE, _ENOUGH_FOR_LANGUAGE = 0.9, 10 * TICKS
_OPENING, _CLOSING = "\"'“«¿¡([{-「", "\"'.,!?:;”»)]}。、」…\uff0c\uff01\uff1f\uff1a"


class WhisperRecognizer:
    def __init__(self, folder: Path, device: Device, threads: int = 1) -> None:
        kind, _, index = device.name.partition(":")
        if device.is_gpu:
            load_cublas()
        self._whisper = WhisperModel(str(folder), kind, int(index or 0), "int8", cpu_threads=threads)
        if device.is_gpu:  # to fail now, if at all
            self._encoded(np.zeros(SAMPLES_A_TICK * TICKS, np.float32))

    def recognize(self, path: str, start: int, end: int | None, language: str) -> Recognition:
        levels, first, samples = between_pauses(path, start, end)
        by_tick = samples[: len(samples) - len(samples) % SAMPLES_A_TICK].reshape(-1, SAMPLES_A_TICK)
        windows = [(spans, _with_margins(spans, (0, len(by_tick)))) for spans in _windows(speech_in(samples))]
        encoded = [self._encoded(by_tick[ticks].ravel()) for _, ticks in windows]
        languages = self._languages(language, encoded, [len(ticks) for _, ticks in windows])
        words = []
        for (spans, _), states, own in zip(windows, encoded, languages, strict=True):
            words += self._transcribed(by_tick, spans, states, own, (0, len(by_tick)))
        for word in words:
            word.start, word.end = word.start + first, word.end + first
        return Recognition(levels, words=words)

    def _transcribed(
        self, by_tick: Floats, spans: list[Span], states: Any, language: str, room: Span, may_loop: bool = True
    ) -> list[RecognizedWord]:
        """Speech is halved while its text is too long, as Bengali's is. After a loop it is halved once."""
        ticks = _with_margins(spans, room)
        found = self._words(self._encoded(by_tick[ticks].ravel()) if states is None else states, ticks, language)
        fault = found[0].fault if found else ""
        if (fault == TOO_LONG and len(ticks) > _SHORTEST_HALVED) or (fault == LOOP and may_loop and len(spans) > 1):
            first, second = _halves(spans, by_tick)
            middle = (first[-1][1] + second[0][0]) // 2
            halves = (first, (room[0], middle)), (second, (middle, room[1]))
            return [
                word
                for own, within in halves
                for word in self._transcribed(by_tick, own, None, language, within, fault != LOOP)
            ]
        return _within_speech(found, spans)

    def _encoded(self, samples: Floats) -> Any:
        return self._whisper.encode(pad_or_trim(self._whisper.feature_extractor(samples)[..., :-1]))

    def _languages(self, given: str, encoded: list[Any], lengths: list[int]) -> list[str]:
        """A window that does not tell has the language of most of the stretch."""
        if given and (given := IN_WHISPER.get(given, given)) not in self._whisper.supported_languages:
            raise UserError(f"the transcriber does not know the language {given}. Name a CTC model in --aligner.")
        if given or not self._whisper.model.is_multilingual:
            return [given or "en"] * len(encoded)
        likeliest = [self._whisper.model.detect_language(states)[0][0] for states in encoded]
        votes = Counter[str]()
        for (token, probability), length in zip(likeliest, lengths, strict=True):
            votes[token] += probability * length
        return [
            (token if p > _SURE_OF_LANGUAGE and length > _ENOUGH_FOR_LANGUAGE else votes.most_common(1)[0][0])[2:-2]
            for (token, p), length in zip(likeliest, lengths, strict=True)
        ]

    def _words(self, states: Any, ticks: Array, language: str) -> list[RecognizedWord]:
        whisper = self._whisper
        tokenizer = Tokenizer(whisper.hf_tokenizer, whisper.model.is_multilingual, "transcribe", language)
        (result,) = whisper.model.generate(
            states,
            [[*tokenizer.sot_sequence, tokenizer.no_timestamps]],
            beam_size=1,
            max_length=2 * _MOST_TOKENS,
            return_scores=True,
            return_no_speech_prob=True,
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
        )
        tokens = [token for token in result.sequences_ids[0] if token < tokenizer.eot]
        if (is_a_loop := runs_in_a_loop(tokens)) or len(tokens) >= _MOST_TOKENS - 1:
            return [RecognizedWord("", int(ticks[0]), int(ticks[-1]), fault=LOOP if is_a_loop else TOO_LONG)]
        if result.scores[0] < _LEAST_LOG_PROBABILITY or result.no_speech_prob > _MOST_NO_SPEECH:
            return [RecognizedWord("", int(ticks[0]), int(ticks[-1]), fault=UNSURE)]
        (found,) = whisper.find_alignment(tokenizer, [tokens], states, len(ticks)) if tokens else ([],)
        merge_punctuations(found, _OPENING, _CLOSING)
        code = next((ours for ours, theirs in IN_WHISPER.items() if theirs == language), language)
        words: list[RecognizedWord] = []
        for each in found:
            low, high = (int(ticks[min(round(each[side] * TICKS), len(ticks) - 1)]) for side in ("start", "end"))
            if any(map(is_letter, each["word"])):
                words.append(RecognizedWord(each["word"], low, high, round(float(each["probability"]), 3), "", code))
            elif words:
                words[-1].text += each["word"]
        if 0 < len(words) <= _STOCK_PHRASE_WORDS and words[0].probability < _SURE_OF_A_PHRASE:
            return [RecognizedWord("", int(ticks[0]), int(ticks[-1]), fault=UNSURE)]
        return words


def _windows(speech: list[Span]) -> Iterator[list[Span]]:
    """Each is as much as Whisper takes at once, and ends in the longest pause near its end."""
    while speech:
        pauses = np.array([after[0] - before[1] for before, after in itertools.pairwise(speech)], int)
        lengths = np.cumsum([high - low for low, high in speech] + np.r_[0, pauses.clip(max=2 * _MARGIN)]) + 2 * _MARGIN
        count = max(1, int(np.searchsorted(lengths, _WINDOW, "right")))
        if count < len(speech):
            least = min(count - 1, int(np.searchsorted(lengths, _FULL_ENOUGH)))
            count = least + int(pauses[least:count].argmax()) + 1
        yield speech[:count]
        speech = speech[count:]


def _halves(spans: list[Span], by_tick: Floats) -> tuple[list[Span], list[Span]]:
    """Speech without a pause is parted where it is quietest."""
    if len(spans) == 1:
        (low, high), quarter = spans[0], (spans[0][1] - spans[0][0]) // 4
        power = np.convolve(np.square(by_tick[low + quarter : high - quarter]).mean(1), np.ones(8), "valid")
        spans = [(low, at := low + quarter + 4 + int(power.argmin())), (at, high)]
    return spans[: len(spans) // 2], spans[len(spans) // 2 :]


def _with_margins(spans: list[Span], room: Span) -> Array:
    """The ticks that Whisper is given. Over silence or music it would make up words."""
    return np.unique(
        np.concatenate([np.arange(max(room[0], a - _MARGIN), min(room[1], b + _MARGIN)) for a, b in spans])
    )


def _within_speech(words: list[RecognizedWord], spans: list[Span]) -> list[RecognizedWord]:
    """Each word belongs to the speech in which it ends.

    The first word after a pause may start long before it: large-v3-turbo gives it most of the word in front.
    """
    if words and words[0].fault:
        return words
    lows, highs = np.array(spans).T
    own: list[list[RecognizedWord]] = [[] for _ in spans]
    place = 0
    for word in words:
        shared = np.minimum(highs, word.end) - np.maximum(lows, word.start)
        last = int(np.searchsorted(lows, word.end - _LEAST_OF_A_WORD)) - 1
        place = max(place, int(shared.argmax()) if shared.max() > _EARLIEST_START else last)
        own[place].append(word)
    found = []
    for (low, high), inside in zip(spans, own, strict=True):
        starts = [low, *(min(max(word.start, low), high) for word in inside[1:])]
        for word, start, end in zip(inside, starts, [*starts[1:], high], strict=False):
            word.start, word.end = start, end
        found += inside or ([RecognizedWord("", low, high, fault=NO_WORDS)] if high - low > _LONGEST_UNWORDED else [])
    return found
