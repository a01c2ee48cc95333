"""What the benchmarks run on. Whatever takes long to make is kept in the folder, and made only once."""

import itertools
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
import transformers

from benchmarks.measuring import ROOT, run_sh, script, timed
from khumbu.quantizer.fitting import split_frames
from support import models

TEACHER, LAYER = "facebook/wav2vec2-base-960h", 9
WHISPER = "openai/whisper-small"
TRAIN = "train-clean-5"
NO_HELD_OUT = "--dev-sets", "", "--test-sets", ""


@dataclass(frozen=True)
class Inputs:
    corpora: Path
    folder: Path
    device: str
    scale: float
    codec_model: Path | None
    transcriber: str = WHISPER
    speaker_models: tuple[Path, ...] = ()
    release: Path | None = None

    @property
    def cores(self):
        """Beside a GPU, both sides get them all for decoding."""
        return int(self.device == "cpu")

    def fresh(self, name):
        shutil.rmtree(path := self.folder / "scratch" / name, ignore_errors=True)
        path.mkdir(parents=True)
        return path

    def clips(self):
        return sorted((self.corpora / "LibriSpeech" / TRAIN).rglob("*.flac"))

    def speech(self, seconds):
        """At 16 kHz, end to end, repeated as needed."""
        samples = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in self.clips()[:100]])
        return np.resize(samples, round(seconds * 16000))

    def librispeech(self, minutes):
        """The real clips, linked over and over under new ids. Gives the corpus's folder."""
        corpus, seconds = self.fresh("LibriSpeech"), 0
        for number, clip in enumerate(itertools.cycle(self.clips())):
            if seconds >= 60 * minutes:
                return corpus
            (chapter := corpus / TRAIN / str(number // 20) / "1").mkdir(parents=True, exist_ok=True)
            (chapter / f"{number // 20}-1-{number:04d}.flac").symlink_to(clip)
            lines = next(clip.parent.glob("*.trans.txt")).read_text().splitlines()
            text = next(line.partition(" ")[2] for line in lines if line.startswith(f"{clip.stem} "))
            with (chapter / f"{number // 20}-1.trans.txt").open("a") as transcript:
                transcript.write(f"{number // 20}-1-{number:04d} {text}\n")
            seconds += soundfile.info(clip).duration
        raise SystemExit(f"{self.corpora} has no LibriSpeech/{TRAIN}")

    def cut_librispeech(self, minutes, *options):
        """A work directory that has got as far as stage 3."""
        corpus, work = self.librispeech(minutes * self.scale), self.fresh("work")
        run_sh(work, "--recipe", "mini_librispeech", "--corpus-dir", corpus, *NO_HELD_OUT, "--stop-stage", 3, *options)
        return work

    def encodec(self, name="encodec", **config):
        """Seeded weights cost the same arithmetic as trained ones."""
        if self.codec_model and not config:
            return self.codec_model
        if not (self.folder / name / "model.safetensors").exists():
            models.save_encodec(self.folder / name, soxr.resample(self.speech(20), 16000, 24000), **config)
        return self.folder / name

    def teacher(self):
        transformers.utils.cached_file(TEACHER, "model.safetensors")
        return Path(transformers.utils.cached_file(TEACHER, "config.json")).parent

    def embedded(self):
        """A work directory with the teacher's embeddings of 500 utterances."""
        work = self.folder / "embedded"
        corpus = "--recipe", "gigaspeech", "--corpus-dir", self.corpora / "GigaSpeech", "--train-sets", "M"
        stages = "--skip-stages", "4 5 6", "--stop-stage", 7, "--device", self.device
        if not any(work.glob("exp/vq/*/*.h5")):
            run_sh(
                work, *corpus, *NO_HELD_OUT, "--perturb-speed", "false", "--num-utts", round(500 * self.scale), *stages
            )
        else:  # the corpus may have been copied since
            timed(sys.executable, ROOT / "local/relocate.py", "--work-dir", work, *corpus[2:4])
        return work

    def frames(self, dimensions):
        """The files of the training frames and the held-out ones, as stage 8 divides them."""
        paths = [self.folder / f"{name}_{dimensions}.npy" for name in ("frames", "held_out")]
        if not paths[-1].exists():
            for path, frames in zip(paths, split_frames(next(self.embedded().glob("exp/vq/*/*.h5")), 0), strict=True):
                np.save(path, frames[:, :dimensions])
        return paths

    def our_quantizer(self):
        run_sh(work := self.embedded(), "--stage", 8, "--stop-stage", 8, "--device", self.device)
        return next(work.glob("exp/vq/*/*quantizer.pt"))

    def reference_quantizer(self, dimensions, codebooks, steps_a_phase, batch):
        path = self.folder / f"reference_{dimensions}.pt"
        if not path.exists():
            steps = max(2, round(steps_a_phase * self.scale))
            script("train_reference", self.frames(dimensions)[0], codebooks, steps, batch, self.device, path)
        return path
