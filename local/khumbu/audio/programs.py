"""Decoding by other programs: ffmpeg, and the commands of a wav.scp."""

import errno
import math
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import msgspec

from khumbu.audio.files import BadAudio
from khumbu.errors import UserError
from khumbu.text.languages import tagged_language

_UNREADABLE = "neither libsndfile nor ffmpeg can read it"
# ffmpeg says these of a file that is cut off or has a hole, and still ends with success.
_DAMAGE = re.compile(r"ended prematurely|partial file|Packet corrupt|Truncat|invalid as first byte|exceeds containing")
_LOSSLESS = re.compile(r"pcm_|wavpack|flac|alac")
_MOST_SECONDS_SHORT = 1.0
_COMPLAINT = re.compile(rb"^(.*?)\[(?:warning|error|fatal|panic)\] (.*)$", re.M)
# Silence fills a late start and any gap, so that subtitles' times are the audio's. Rounded times move nothing.
_KEEP_THE_CLOCK = "aresample=min_comp=0.01:min_hard_comp=0.05:first_pts=0"
_CLOCKED_BY_WHAT_IS_READ = (
    ".mpg",
    ".mpeg",
    ".mts",
    ".m2ts",
    ".ogv",
)  # ffmpeg starts these with the first stream that it reads


class _Track(msgspec.Struct):
    codec_name: str = ""
    sample_rate: int = 0
    channels: int = 0
    duration: float = 0.0
    disposition: dict[str, int] = {}
    tags: dict[str, str] = {}


class _Tracks(msgspec.Struct):
    streams: list[_Track] = []


class Decoded(msgspec.Struct):
    is_lossy: bool
    track: int
    variant: str  # empty if it is the default track, with nothing moved


def run_command(command: str, folder: str, output: Path) -> None:
    """A command of a wav.scp, which the user has allowed."""
    with output.open("wb") as file:
        shell = ["bash", "-o", "pipefail", "-c", command]
        result = subprocess.run(shell, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE)
    _check(result, output, "it failed")


def has_ffmpeg() -> bool:
    return bool(shutil.which("ffmpeg") and shutil.which("ffprobe"))


def stated_by_ffmpeg(source: str) -> tuple[int, int, float]:
    """The sampling rate, the channels and the seconds, which some formats do not state."""
    tracks = _tracks(source)[0]
    track = tracks[_default_track(tracks) or 0]
    return track.sample_rate, track.channels, track.duration or math.inf


def decode_with_ffmpeg(source: str, target: Path, language: str | None = None) -> Decoded:
    """Into a float WAV file, with its channels as they are. A video, which has a `language`, keeps its clock."""
    tracks, is_stated = _tracks(source)
    track = tracks[number := _track_in(tracks, language or "")]
    command = [
        "ffmpeg",
        "-nostdin",
        "-v",
        "level+verbose",
        "-xerror",
        "-progress",
        "pipe:1",
        "-protocol_whitelist",
        "file",
    ]
    command += ["-i", f"file:{source}", "-map", f"0:a:{number}", "-c:a", "pcm_f32le", "-f", "wav", "-rf64", "auto"]
    command += [f"file:{target}"] if language is None else ["-af", _KEEP_THE_CLOCK, f"file:{target}"]
    if source.lower().endswith(_CLOCKED_BY_WHAT_IS_READ) and language is not None:
        command += ["-map", "0:v?", "-map", "0:a", "-c", "copy", "-f", "null", "-"]
    result = subprocess.run(command, capture_output=True, check=False)
    was_moved = bool(
        re.search(rb"adding \d{3,} audio samples of silence|discarding \d{3,} audio samples", result.stderr)
    )
    result.stderr = b"\n".join(b"".join(each) for each in _COMPLAINT.findall(result.stderr))
    if _DAMAGE.search(result.stderr.decode(errors="replace").replace(source, "")):
        raise BadAudio("the audio is truncated or damaged")
    _check(result, target, _UNREADABLE, source)
    # By the time of the last packet, since a pause in a call may hold no samples.
    reached = [int(each) / 1e6 for each in re.findall(rb"out_time_us=(\d+)", result.stdout)]
    if is_stated and reached and reached[-1] < track.duration - _MOST_SECONDS_SHORT:
        raise BadAudio(f"the audio is truncated: it ends at {reached[-1]:.1f} s of {track.duration:.1f} s")
    variant = (f"-track{number}" if number != _default_track(tracks) else "") + ("-clocked" if was_moved else "")
    return Decoded(not _LOSSLESS.match(track.codec_name), number, variant)


def _tracks(source: str) -> tuple[list[_Track], bool]:
    """Also whether their durations are stated rather than estimated."""
    command = ["ffprobe", "-v", "warning", "-protocol_whitelist", "file", "-select_streams", "a", "-show_streams"]
    result = subprocess.run([*command, "-of", "json", f"file:{source}"], stdin=subprocess.DEVNULL, capture_output=True)
    _check(result, Path(source), _UNREADABLE, source)
    if not (tracks := msgspec.json.decode(result.stdout.decode(errors="replace"), type=_Tracks, strict=False).streams):
        raise BadAudio("the file has no audio track")
    return tracks, b"Estimating duration" not in result.stderr


def _default_track(tracks: list[_Track]) -> int | None:
    """Programs mark the first track unasked, which tells nothing unless the others are in other languages."""
    main = [number for number, track in enumerate(tracks) if len(tracks) == 1 or track.disposition.get("default")]
    languages = [track.tags.get("language") for track in tracks]
    return main[0] if len(main) == 1 and not (main == [0] and languages[0] in languages[1:]) else None


def _track_in(tracks: list[_Track], language: str) -> int:
    tags = [tagged_language(track.tags.get("language", "")) if language else "" for track in tracks]
    # Programs also call a lone track English unasked.
    fitting = [n for n, tag in enumerate(tags) if tag == language] or [
        n for n, tag in enumerate(tags) if not tag or tags == ["en"]
    ]
    if not fitting:
        raise BadAudio(f"its audio is in {' and '.join(dict.fromkeys(tags))}, and not in {language}")
    if (chosen := _default_track([tracks[number] for number in fitting])) is None:
        raise BadAudio(f"nothing tells which of its {len(tracks)} audio tracks is meant; save it as a file of its own")
    return fitting[chosen]


def _check(result: "subprocess.CompletedProcess[bytes]", output: Path, fault: str, source: str = "") -> None:
    if not result.returncode:
        return
    lines = result.stderr.decode(errors="replace").strip().splitlines() or [f"exit code {result.returncode}"]
    if any("No space left" in line or "quota exceeded" in line for line in lines):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(output))
    if result.returncode in (126, 127, -signal.SIGKILL, 128 + signal.SIGKILL):  # the machine's fault, not the file's
        raise UserError(
            f"a program that decodes the audio is missing or was killed: {lines[-1]}. Mend that, and rerun."
        )
    # Names of temporary files and addresses would make the same fault read differently in each run.
    line = lines[-1].replace(f"file:{source}: ", "").replace(str(output), "")
    raise BadAudio(f"{fault}: {re.sub(r' @ 0x[0-9a-f]+', '', line)[-200:]}")
