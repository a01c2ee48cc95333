"""--recipe longform: what it keeps of real chapters and prompts, what ten hours cost, and its speed."""

import gzip
import json
import re
import runpy
import shutil
from functools import partial

import jiwer
import numpy as np
import soundfile

from benchmarks.inputs import TEACHER, WHISPER
from benchmarks.measuring import in_turns, run_sh, script
from khumbu.text.languages import language_named
from khumbu.text.normalize import normalizer
from support import models
from support.long_recordings import MUSIC, at_16k, joined, prompts
from support.timed_text import srt

BOOKS = {"1089-134686": "4217", "672-122797": "1597", "237-134500": "24", "1221-135766": "33"}
_SPLICE_SECONDS, _STAMPS = 60, "state/stamps/manifests/longform_"


def _segments(inputs, corpus, name, *options, **keywords):
    """Work directories are kept, so that a second run hears nothing again."""
    work, common = inputs.folder / "longform" / name, ("--recipe", "longform", "--transcriber", inputs.transcriber)
    common += "--speakers", "given"  # no peer tells voices apart, and speakers.py measures what that costs
    shutil.rmtree(work / _STAMPS / "segments", ignore_errors=True)
    timing = run_sh(work, *common, "--corpus-dir", corpus, "--stop-stage", 1, "--report", "false", *options, **keywords)
    return [
        json.loads(line) for path in work.glob("data/manifests/*_supervisions_*") for line in gzip.open(path)
    ], timing


class Chapters:
    def __init__(self, inputs):
        self._inputs, self.folder = inputs, inputs.corpora / "Chapters"
        self._scoring, self.truth = runpy.run_path(str(self.folder / "score.py")), self.folder / "truth"

    def timed(self, chapter, kind):
        return self._scoring["timed"](self.truth / f"{chapter}.{kind}.tsv")

    def corpus(self, name, with_books=False, chapters=BOOKS):
        corpus = self._inputs.fresh(name)
        for chapter in chapters:
            (corpus / f"{chapter}.mp3").symlink_to(self.folder / f"audio/{chapter}.mp3")
            if with_books:
                (corpus / f"{chapter}.txt").symlink_to(self.folder / f"books/{BOOKS[chapter]}.txt")
        return corpus

    def row(self, title, segments, least_kept, most_errors):
        found = self._scoring["score"](segments, self.truth)
        shares = " | ".join(f"{found[name]:.2%}" for name in ("kept", "errors", "bad", "clipped"))
        print(f"| {title} | {found['segments']} | {shares} | {self._word_times(segments)} |", flush=True)
        return found["kept"] >= least_kept and found["errors"] < most_errors and found["clipped"] < 0.01

    def _word_times(self, segments):
        words, errors = self._scoring["words"], []
        for chapter in BOOKS:
            ours = [word for each in segments if each["recording_id"] == chapter for word in each["alignment"]["word"]]
            for start, end, word in self.timed(chapter, "mfa"):
                near = [
                    (a - start, a + length - end)
                    for text, a, length, _ in ours
                    if abs(a - start) < 1 and words(text) == words(word)
                ]
                errors += sorted(near, key=lambda pair: abs(pair[0]))[:1]
        return ", ".join(f"{1000 * abs(side).mean():.0f} ms ({1000 * side.mean():+.0f})" for side in np.array(errors).T)


def heading():
    print("| Given | Segments | Words kept | Word errors | Bad | Clipped | Starts, ends (bias) |\n|-|-|-|-|-|-|-|")


def aligning(inputs):
    chapters = Chapters(inputs)
    heading()
    holds = chapters.row(
        "the book", _segments(inputs, corpus := chapters.corpus("chapters", True), "text")[0], 0.93, 0.01
    )
    for chapter in BOOKS:
        words = chapters.timed(chapter, "words")
        lines = (words[at : at + 9] for at in range(0, len(words), 9))
        cues = [(2 + 1.01 * line[0][0], 2 + 1.01 * line[-1][1], " ".join(word for *_, word in line)) for line in lines]
        (corpus / f"{chapter}.txt").unlink()
        (corpus / f"{chapter}.srt").write_text(srt(cues))
    holds &= chapters.row("late subtitles that drift", _segments(inputs, corpus, "text")[0], 0.96, 0.005)

    corpus, places = chapters.corpus("spliced", True), {}
    for (chapter, music), other in zip(
        zip(BOOKS, sorted(MUSIC.iterdir()), strict=False), [*BOOKS, *BOOKS][1:], strict=False
    ):
        samples, utterances = at_16k(mp3 := corpus / f"{chapter}.mp3"), chapters.timed(chapter, "utterances")
        places[chapter] = [utterances[len(utterances) * share // 3][0] for share in (1, 2)]
        parts = np.split(samples, [round(16000 * place) for place in places[chapter]])
        splices = [at_16k(path)[: 16000 * _SPLICE_SECONDS] for path in (music, chapters.folder / f"audio/{other}.mp3")]
        soundfile.write(
            mp3.with_suffix(".flac"), np.concatenate([parts[0], splices[0], parts[1], splices[1], parts[2]]), 16000
        )
        mp3.unlink()
    segments, inside = _segments(inputs, corpus, "spliced")[0], 0.0
    for each in segments:
        starts = [place + number * _SPLICE_SECONDS for number, place in enumerate(places[each["recording_id"]])]
        start, end = each["start"], each["start"] + each["duration"]
        inside += sum(max(0, min(end, at + _SPLICE_SECONDS) - max(start, at)) for at in starts)
        each["start"] -= (shift := _SPLICE_SECONDS * sum((start + end) / 2 > at for at in starts))
        each["alignment"]["word"] = [(text, at - shift, *rest) for text, at, *rest in each["alignment"]["word"]]
    holds &= chapters.row("the book, with splices", segments, 0.93, 0.01)
    print(f"\nOf the splices' {2 * len(BOOKS) * _SPLICE_SECONDS} s, segments hold {inside:.2f} s.")
    return holds and inside < 1


def transcribing(inputs):
    chapters = Chapters(inputs)
    segments = _segments(inputs, chapters.corpus("untranscribed"), "speech")[0]
    floor = 0.025
    if inputs.transcriber == WHISPER:  # a window for each utterance takes a large model hours
        converted = next((inputs.folder / "longform/speech/state/interim/manifests").glob("whisper-small*"))
        said = script("peer_whisper", "utterances", converted, chapters.folder).report
        floor = chapters._scoring["score"](said, chapters.truth)["errors"]
        print(f"Whisper on the true utterances has {floor:.2%}.")
    heading()
    holds = chapters.row("nothing", segments, 0.95, floor + 0.005)
    music = np.concatenate(
        [part for path in sorted(MUSIC.iterdir()) for part in (at_16k(path)[: 16000 * 100], np.zeros(16000 * 20))]
    )
    soundfile.write((corpus := inputs.fresh("music")) / "music.flac", music, 16000)
    words = sum(len(each["text"].split()) for each in _segments(inputs, corpus, "music")[0])
    print(f"\nIn {len(music) / 960_000:.0f} minutes of music and silence: {words} words.")
    return holds and not words


def other_languages(inputs):
    """A prompt's text is in a segment if most of its time is, so a cut inside one counts as errors."""
    print("| Prompts | Given | Language | Speech kept | Character errors |\n|-|-|-|-|-|")
    holds = True
    for language in ("fr", "ru"):
        chosen = [(path, text) for path, text in prompts(language) if 2 < soundfile.info(path).duration < 8][:45]
        samples, spans = joined([at_16k(path) for path, _ in chosen])
        plain = normalizer(("numbers", "punctuation", "lower"), language_named(language))
        for given in ("text", "nothing"):
            soundfile.write((corpus := inputs.fresh("prompts")) / "prompts.flac", samples, 16000)
            if given == "text":
                (corpus / "prompts.txt").write_text("\n".join(text for _, text in chosen))
            segments = _segments(inputs, corpus, f"{language}_{given}", "--aligner", "none")[0]
            words = [word for each in segments for word in each["alignment"]["word"]]
            times = np.array([(each["start"], each["start"] + each["duration"]) for each in segments])
            shares = [
                (np.minimum(times[:, 1], end) - np.maximum(times[:, 0], start)).clip(0).sum() / (end - start)
                for start, end in spans
            ]
            pairs = [
                (text, " ".join(word for word, at, length, _ in words if start - 0.2 <= at + length / 2 < end + 0.2))
                for (_, text), (start, end), share in zip(chosen, spans, shares, strict=True)
                if share > 0.9
            ]
            errors = jiwer.cer(
                *([re.sub(r"\W", "", plain(text)) for text in side] for side in zip(*pairs, strict=True))
            )
            kept, found = np.average(shares, weights=np.diff(spans)[:, 0]), {each["language"] for each in segments}
            print(
                f"| {len(samples) / 16000:.0f} s of {language} | {given} | "
                f"{' '.join(found)} | {kept:.1%} | {errors:.1%} |",
                flush=True,
            )
            holds &= found == {language} and kept > 0.8
    return holds


def ten_hours(inputs):
    """The chapters over and over, heard by a narrow model. That hears no words, so real ones are segmented apart."""
    chapters, costs = Chapters(inputs), []
    aligner = models.save_teacher(inputs.fresh("narrow"), models.make_teacher(num_hidden_layers=1))
    speech = np.concatenate([at_16k(chapters.folder / f"audio/{chapter}.mp3") for chapter in BOOKS])
    text = "\n".join((chapters.folder / f"books/{book}.txt").read_text() for book in BOOKS.values())
    for hours in (1, 10):
        corpus = inputs.fresh("hours")
        with soundfile.SoundFile(corpus / "talk.flac", "w", 16000, 1, compression_level=0) as file:
            while (left := hours * 3600 * 16000 - file.frames) > 0:
                file.write(speech[:left])
        (corpus / "talk.txt").write_text((2 * text)[: 2 << 20])
        shutil.rmtree(inputs.folder / "longform/hours", ignore_errors=True)
        timing = _segments(inputs, corpus, "hours", "--aligner", aligner, "--max-reject-rate", 1, "--nj", 1)[1]
        matching = script("match_repeated", inputs.folder / "longform/text", corpus / "talk.txt", hours)
        print(f"{hours} h: {timing.seconds / hours:.1f} s an hour, in {timing.megabytes} MB.", end=" ")
        print(
            f"Segmenting real posteriors: {matching.seconds / hours:.1f} s an hour, "
            f"in {matching.megabytes} MB; {matching.report}"
        )
        costs.append((timing.seconds / hours, matching.seconds / hours, max(timing.megabytes, matching.megabytes)))
    return costs[1][0] < 1.05 * costs[0][0] and costs[1][1] < 1.05 * costs[0][1] and costs[1][2] < 2000


def _one_recording(inputs, name, audio, text):
    """Our run and the peers' on it."""
    (corpus := inputs.fresh(f"{name}_{audio.stem}")).joinpath(audio.name).symlink_to(audio)
    if name == "aligning":
        (corpus / f"{audio.stem}.txt").symlink_to(text[0])
    work = f"{name}_{audio.stem}"
    _segments(inputs, corpus, work)  # this fetches, converts and compiles

    def ours():
        shutil.rmtree(inputs.folder / "longform" / work / _STAMPS / "heard")
        return _segments(inputs, corpus, work, cores=1)[1]

    if name == "aligning":
        return ours, {"transformers and a trellis": partial(script, "peer_align", TEACHER, audio, text[1], cores=1)}
    converted = next((inputs.folder / "longform" / work / "state/interim/manifests").glob("whisper*"))
    ways = "batched", "sequential"
    return ours, {f"faster-whisper, {w}": partial(script, "peer_whisper", w, converted, audio, cores=1) for w in ways}


_TIMED = "1221-135766"


def _timed(inputs, name, audio, *texts):
    ours, peers = _one_recording(inputs, name, audio, texts)
    return in_turns({"khumbu": ours}, peers, rounds=3 - len(peers))


def _is_fast_enough(name, timings, seconds, least):
    speeds = (f"{who} {seconds / each.seconds:.3g}x, {each.megabytes:,} MB" for who, each in timings.items())
    ratio = min(each.seconds for who, each in timings.items() if who != "khumbu") / timings["khumbu"].seconds
    print(f"{name}: {'; '.join(speeds)}; ratio {ratio:.2f}", flush=True)
    return ratio >= least


def aligning_speed(inputs):
    """Each side's start-up is its time on the chapter's first sentence."""
    chapters, folder = Chapters(inputs), inputs.fresh("exact")
    audio, book = chapters.folder / f"audio/{_TIMED}.mp3", chapters.folder / f"books/{BOOKS[_TIMED]}.txt"
    utterances, seconds = chapters.timed(_TIMED, "utterances"), soundfile.info(audio).duration
    (folder / "all.txt").write_text(" ".join(text for *_, text in utterances))
    (sentence := folder / "first.txt").write_text(utterances[0][2])
    soundfile.write(folder / "first.flac", at_16k(audio)[: round(16000 * utterances[0][1])], 16000)
    whole = _timed(inputs, "aligning", audio, book, folder / "all.txt")
    first = _timed(inputs, "aligning", folder / "first.flac", sentence, sentence)
    rest = {who: each._replace(seconds=each.seconds - first[who].seconds) for who, each in whole.items()}
    holds = _is_fast_enough("whole processes", whole, seconds, 2)
    return _is_fast_enough("without start-up", rest, seconds - utterances[0][1], 2.4) and holds


def transcribing_speed(inputs):
    audio = Chapters(inputs).folder / f"audio/{_TIMED}.mp3"
    return _is_fast_enough("transcribing", _timed(inputs, "transcribing", audio), soundfile.info(audio).duration, 0.9)


CHECKS = {
    "aligning": aligning,
    "transcribing": transcribing,
    "prompts": other_languages,
    "hours": ten_hours,
    "aligning-speed": aligning_speed,
    "transcribing-speed": transcribing_speed,
}
