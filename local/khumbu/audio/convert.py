"""Converting, once, what lhotse could not load as mono audio."""

import errno
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from khumbu.audio.files import AudioFile, BadAudio
from khumbu.errors import UserError
from khumbu.storage.archives import DeferringFile


def to_mono_flac(source: str, channel: int | None, target: Path) -> tuple[int, int]:
    """Gives the sampling rate and the length. 24 bits hold the average of two 16-bit channels exactly."""
    length = 0
    with AudioFile(source, channel) as audio, DeferringFile(target, "w+") as file:
        subtype = "PCM_16" if audio.subtype == "PCM_16" and audio.channels == 1 else "PCM_24"
        with soundfile.SoundFile(file, "w", audio.samplerate, 1, subtype, format="FLAC") as flac:
            for block in audio.mono_blocks():
                flac.write(np.clip(block, -1, 1))
                length += len(block)
        file.check()
        return audio.samplerate, length


def open_ended_copy(source: str, target: Path) -> bool:
    """Copy a WAV file whose header says that no data follows, so that it says "to the end" instead."""
    with open(source, "rb") as file:
        head = file.read(4096)
    position = 12
    while head[:4] == b"RIFF" and position + 8 < len(head):
        name, size = struct.unpack_from("<4sI", head, position)
        if name == b"data":
            if size or head[position + 8 : position + 12] in (b"LIST", b"id3 "):
                return False
            shutil.copyfile(source, target)
            with target.open("r+b") as copy:
                for offset in (4, position + 4):
                    copy.seek(offset)
                    copy.write(b"\xff" * 4)
            return True
        position += 8 + size + size % 2
    return False


def run_command(command: str, folder: str, output: Path) -> None:
    """A command of a wav.scp, which the user has allowed."""
    with output.open("wb") as file:
        shell = ["bash", "-o", "pipefail", "-c", command]
        _check(
            subprocess.run(shell, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE),
            output,
            "it failed",
        )


def _check(result: "subprocess.CompletedProcess[bytes]", output: Path, fault: str) -> None:
    if result.returncode:
        lines = result.stderr.decode(errors="replace").strip().splitlines() or [f"exit code {result.returncode}"]
        if any("No space left" in line or "quota exceeded" in line for line in lines):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(output))
        if result.returncode in (
            126,
            127,
            -signal.SIGKILL,
            128 + signal.SIGKILL,
        ):  # the machine's fault, not the file's
            raise UserError(
                f"a program that decodes the audio is missing or was killed: {lines[-1]}. Mend that, and rerun."
            )
        raise BadAudio(f"{fault}: {lines[-1].replace(str(output), '')[-200:]}")


def decode_with_ffmpeg(source: str, target: Path) -> None:
    """Into a float WAV file, with its channels as they are."""
    command = ["ffmpeg", "-nostdin", "-v", "error", "-xerror", "-protocol_whitelist", "file"]
    command += ["-i", f"file:{source}", "-map", "0:a:0", "-c:a", "pcm_f32le", "-f", "wav", "-rf64", "auto"]
    result = subprocess.run([*command, f"file:{target}"], capture_output=True, check=False)
    _check(result, target, "neither libsndfile nor ffmpeg can read it")
