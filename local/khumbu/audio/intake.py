"""A user's file as mono audio that plain lhotse loads: the file itself, or a conversion of all that it holds."""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from khumbu.arrays import Floats
from khumbu.audio import mp3, programs
from khumbu.audio.files import BLOCK_SAMPLES, AudioFile, BadAudio, UnknownFormat, at_rate
from khumbu.audio.layout import Layout, layout_of
from khumbu.audio.levels import Silence
from khumbu.audio.probe import NO_EXACT_LENGTH, Probe, open_ended_copy, probe, understated_size_at
from khumbu.storage.archives import DeferringFile

MAX_JOINED_FILES = 10_000
_MP3_SLACK_SAMPLES = 4 * 1152
_FEW_MARKS = 16  # a few minutes, through which a decoder walks at once


class Header(NamedTuple):
    sampling_rate: int
    channels: int
    seconds: float


@dataclass
class _Part:
    path: str  # which libsndfile reads in full
    found: Probe


class Intake:
    """Raises BadAudio. `scratch` gives names for temporary files, which go when the block is left."""

    def __init__(self, channel: int | None, scratch: Callable[[], Path], language: str | None = None) -> None:
        """A video has a `language`, which may be empty."""
        self._language, self.variant = language, ""
        self._channel, self._new_name, self._temporaries = channel, scratch, ExitStack()
        self._parts: list[_Part] = []
        self.why: str | None = None  # it must be converted, as a note for the log
        self.frame_index: mp3.FrameIndex | None = None
        self.is_repaired = False  # libsndfile or ffmpeg alone would have given other samples

    def __enter__(self) -> "Intake":
        return self

    def __exit__(self, *_: object) -> None:
        self._temporaries.close()

    @property
    def sampling_rate(self) -> int:
        return max(part.found.sampling_rate for part in self._parts)

    @property
    def num_samples(self) -> int:
        """Of a file that needs no conversion."""
        return self._parts[0].found.num_samples

    def take_output(self, command: str, folder: str) -> None:
        programs.run_command(command, folder, output := self._scratch())
        self.take(str(output), layout_of(str(output)))
        self.why = "commands' outputs"

    def take(self, path: str, layout: Layout, name: str = "") -> None:
        """`name` is what the file will be called, if not as now."""
        if len(layout.starts) == 1:
            self._take_one(path, layout.is_uneven)
        else:
            self._note_joined(len(layout.starts))
            for start, end in itertools.pairwise([*layout.starts, os.path.getsize(path)]):
                piece = self._piece(path, start, end)
                self._take_one(piece, layout_of(piece).is_uneven)
        if not is_loadable_by_name(name or path):
            self.why = self.why or "files that lhotse cannot load"

    def _take_one(self, path: str, is_uneven: bool) -> None:
        if is_uneven:
            self._note("Opus files with uneven times", is_repair=True)
            return self._take_by_ffmpeg(path, "the times of its Opus pages are uneven")
        if (size_at := understated_size_at(path)) is not None:
            open_ended_copy(path, size_at, copy := self._scratch())
            self._note(NO_EXACT_LENGTH)
            path = str(copy)
        _require_stated_samples(path)
        try:
            found = probe(path, self._channel)
        except UnknownFormat as fault:
            return self._take_by_ffmpeg(path, str(fault))
        streams = mp3.streams_of(path) if found.format == "MP3" else []
        if any(stream.stated and stream.frames + 4 < stream.stated for stream in streams):
            raise BadAudio("the audio is truncated")
        if not _holds_more(streams, found):
            self.frame_index = mp3.FrameIndex.of(streams[0]) if streams and len(streams[0].marks) > _FEW_MARKS else None
            return self._add(path, found)
        if len(streams) > 1:
            self._note_joined(len(streams))
        self._note(NO_EXACT_LENGTH, is_repair=True)
        for stream in streams:
            piece = self._piece(path, stream.start, stream.end, stream.tag())
            self._add(piece, probe(piece, self._channel))
        return None

    def _take_by_ffmpeg(self, path: str, fault: str) -> None:
        if not programs.has_ffmpeg():
            raise BadAudio(f"{fault}; if the file is sound, install ffmpeg and rerun stage 1 with --force")
        decoded = programs.decode_with_ffmpeg(path, target := self._scratch(), self._language)
        self.variant += decoded.variant
        self._note("files that only ffmpeg reads", is_repair=decoded.track > 0 or bool(decoded.variant))
        self._add(str(target), probe(str(target), self._channel, decoded.is_lossy))

    def _add(self, path: str, found: Probe) -> None:
        self._parts.append(_Part(path, found))
        if found.needs_conversion:
            self._note(found.needs_conversion, is_repair=bool(found.mix.repair))

    def _note(self, why: str, is_repair: bool = False) -> None:
        """The first repair is what the log tells of, or else the first reason."""
        if not self.why or (is_repair and not self.is_repaired):
            self.why = why
        self.is_repaired |= is_repair

    def _note_joined(self, count: int) -> None:
        if count > MAX_JOINED_FILES:
            raise BadAudio(f"it is joined from {count:,} files, past the limit of {MAX_JOINED_FILES:,}")
        self._note("files joined from several", is_repair=True)

    def _scratch(self) -> Path:
        self._temporaries.callback((path := self._new_name()).unlink, missing_ok=True)
        return path

    def _piece(self, path: str, start: int, end: int, head: bytes = b"") -> str:
        with open(path, "rb") as source, (piece := self._scratch()).open("wb") as target:
            source.seek(start)
            target.write(head)
            for at in range(start, end, 1 << 20):
                target.write(source.read(min(1 << 20, end - at)))
        return str(piece)

    def blocks(self) -> Iterator[Floats]:
        for part in self._parts:
            yield from at_rate(self._mixed(part), part.found.sampling_rate, self.sampling_rate)

    def write_flac(self, target: Path) -> int:
        """Gives the length. 24 bits hold the average of two 16-bit channels exactly."""
        length = 0
        with AudioFile(self._parts[0].path) as first:
            is_exact = len(self._parts) == 1 and first.subtype == "PCM_16" and first.channels == 1
        with DeferringFile(target, "w+") as file:
            subtype = "PCM_16" if is_exact else "PCM_24"
            with soundfile.SoundFile(file, "w", self.sampling_rate, 1, subtype, format="FLAC") as flac:
                for block in self.blocks():
                    flac.write(np.clip(block, -1, 1))
                    length += len(block)
            file.check()
        return length

    def _mixed(self, part: _Part) -> Iterator[Floats]:
        with AudioFile(part.path, self._channel) as file:
            while len(block := file.columns(BLOCK_SAMPLES)):
                yield part.found.mix(block)


def _holds_more(streams: list[mp3.Stream], found: Probe) -> bool:
    """Than libsndfile gave. What a tag counts is trimmed by the encoder's delay, and by nothing without one."""
    slack = _MP3_SLACK_SAMPLES if streams and streams[0].stated else 1152
    return len(streams) > 1 or any(stream.samples > found.num_samples + slack for stream in streams)


def _require_stated_samples(path: str) -> None:
    """libsndfile takes a SPHERE file's length from its size, whatever the header says."""
    with open(path, "rb") as file:
        head = file.read(1024)
    if head.startswith(b"NIST_1A") and b"shorten" not in head:
        stated = dict(re.findall(rb"(sample_count|channel_count|sample_n_bytes) -[is]\d* (\d+)", head))
        if len(stated) == 3 and np.prod(list(map(float, stated.values()))) > os.path.getsize(path):
            raise BadAudio("the audio is truncated")


def is_loadable_by_name(path: str) -> bool:
    """lhotse hands the others to programs that it does not come with, whatever they hold."""
    return not path.lower().endswith((".sph", ".mp4", ".m4a", ".m4b")) and ".tar/" not in path


def is_silent(path: str) -> bool:
    """It reads only as far as the first sound."""
    silence, count = Silence(), 1024
    with AudioFile(path) as file:
        while silence and len(block := file.mono(count)):
            silence.add(block)
            count = min(4 * count, BLOCK_SAMPLES)
    return bool(silence)


def header_of(path: str) -> Header | None:
    """None for a file that cannot be read, which stage 1 will name."""
    try:
        try:
            with AudioFile(path) as file:
                return Header(file.samplerate, file.channels, file.frames / file.samplerate)
        except UnknownFormat:
            return Header(*programs.stated_by_ffmpeg(path)) if programs.has_ffmpeg() else None
    except (BadAudio, FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
