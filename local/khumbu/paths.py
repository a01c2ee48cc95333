"""The name of every file, in the checkout and in a work directory."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
LIBRARY = _PACKAGE.parent  # the folder that it is imported from
# A wheel carries the checkout's scripts and recipes inside the package.
IS_INSTALLED = (_PACKAGE / "checkout/run.sh").is_file()
CHECKOUT = _PACKAGE / "checkout" if IS_INSTALLED else LIBRARY.parent
RECIPES = CHECKOUT / "egs"
SCRIPTS = CHECKOUT / "local"
LAUNCHERS = SCRIPTS / "bin"
RECIPE_DIRECTORY_FILES = ("run.sh", "path.sh", "cmd.sh", "conf.yaml")


def site() -> Path:
    """The folder of the path.sh, cmd.sh and conf/ in use: the checkout, or one that `khumbu init` laid out."""
    return Path(os.environ.get("KHUMBU_SITE") or CHECKOUT)


def is_recipe_directory(folder: Path) -> bool:
    """One that `khumbu init` laid out, and not a checkout of ours or another toolkit's recipe."""
    files = [folder / name for name in RECIPE_DIRECTORY_FILES]
    return all(file.is_file() for file in files) and b"export KHUMBU_SITE\n" in (folder / "path.sh").read_bytes()


def recipe_names() -> list[str]:
    return sorted(folder.name for folder in RECIPES.iterdir() if recipe_conf(folder).is_file())


def recipe_conf(recipe_dir: Path) -> Path:
    return recipe_dir / "conf.yaml"


def settings_file(work_dir: Path) -> Path:
    return work_dir / "settings.yaml"


def download_dir(work_dir: Path) -> Path:
    return work_dir / "download"


def is_manifest(relative: str) -> bool:
    return relative.startswith("data/") and relative.endswith(".jsonl.gz")


def is_table_of_rejects(relative: str) -> bool:
    return relative.startswith("data/rejects/")


def may_be_edited(relative: str) -> bool:
    """Manifests, tables and other text, as against arrays, models and audio."""
    is_binary = relative.endswith((".lca", ".h5", ".ark", ".npy", ".npz", ".pt", ".model", ".onnx", ".flac", ".wav"))
    return relative.startswith(("data/", "exp/")) and not is_binary and not is_table_of_rejects(relative)


def run_folder_of(relative: str) -> str | None:
    """The folder of the run of training that a result belongs to, if any."""
    found = re.match(r"exp/(asr|pretrain)/[^/]+(?=/)", relative)
    return found[0] if found else None


def short_name(model: str) -> str:
    """A hub name's or folder's last part, made safe for file names."""
    return re.sub(r"[^\w.+-]", "_", Path(model).name)


@dataclass(frozen=True)
class StateDir:
    """The engine's own files."""

    root: Path

    def relative(self, path: Path) -> str:
        """Stamps hold relative paths, so that they survive a move of the work directory."""
        return str(path).removeprefix(f"{self.root}/")

    def stamps(self, stage: str) -> Path:
        return self.root / "state/stamps" / stage

    def lock(self, stage: str) -> Path:
        return self.root / "state/locks" / stage

    def leases(self, stage: str) -> Path:
        return self.root / "state/unfinished" / stage

    def retired(self, stage: str) -> Path:
        return self.root / "state/retired" / f"{stage}.json"

    def shelf(self, stage: str) -> Path:
        return self.root / "state/shelf" / stage

    def edited(self, relative: str, checksum: str) -> Path:
        return self.root / "exp/edited" / checksum[:8] / relative

    def jobs(self, stage: str) -> Path:
        return self.root / "state/jobs" / stage

    def meeting(self, stage: str, run: str) -> Path:
        """Where the nodes of a training find each other."""
        return self.jobs(stage) / f"meeting-{run}"

    def activity(self, stage: str) -> Path:
        return self.root / "state/activity" / f"{stage}.json"

    def model_record(self, key: str) -> Path:
        return self.root / "state/models" / f"{key}.json"

    def interim_folder(self, stage: str) -> Path:
        """What one task hands to the next."""
        return self.root / "state/interim" / stage

    def interim(self, stage: str, name: str) -> Path:
        return self.interim_folder(stage) / f"{name}.jsonl.gz"

    def lookup_table(self, stage: str, name: str) -> Path:
        return self.interim_folder(stage) / f"{name}.sqlite"

    @property
    def converted(self) -> Path:
        return self.root / "data/audio"

    def logs(self, stage: str) -> Path:
        return self.root / "exp/log" / stage

    def queue(self, stage: str) -> Path:
        """Where grid launchers keep their scripts."""
        return self.logs(stage) / "q"

    @property
    def report(self) -> Path:
        return self.root / "exp/report/index.html"

    @property
    def report_players(self) -> Path:
        return self.root / "state/report"

    def rejects(self, stage: str, name: str) -> Path:
        return self.root / "data/rejects" / f"{stage}_{name}.tsv"


@dataclass(frozen=True)
class WorkDir(StateDir):
    """The results. These names are a public contract."""

    prefix: str

    @property
    def download(self) -> Path:
        return download_dir(self.root)

    def converted_audio(self, set_name: str) -> Path:
        return self.converted / f"{self.prefix}_{set_name}".removesuffix("_")

    def recordings(self, set_name: str) -> Path:
        return self._manifest("manifests", "recordings", set_name)

    def supervisions(self, set_name: str) -> Path:
        return self._manifest("manifests", "supervisions", set_name)

    def listing(self, set_name: str) -> Path:
        """The set as its corpus states it, in shards."""
        return self.interim("manifests", f"{self.prefix}_{set_name}/listing")

    def listings(self) -> list[Path]:
        return sorted(self.root.glob(self.relative(self.listing("*"))))

    def audio_identities(self, set_name: str) -> Path:
        """A line for each recording, in the same order."""
        return self.interim("manifests", f"{self.prefix}_{set_name}/identities")

    def former_times(self, set_name: str) -> Path:
        """For audio files that were copied to a new place, the times by which version 0.1.0's stamps know them."""
        return self.interim("manifests", f"{self.prefix}_{set_name}/former_times")

    def released_identities(self, set_name: str) -> Path:
        return self.lookup_table("manifests", f"{self.prefix}_{set_name}/released_identities")

    def division(self, key: str) -> Path:
        """The set of every utterance that the corpus has ever had."""
        return self.root / "state/divisions" / f"{self.prefix}-{key}.npz"

    @property
    def copies(self) -> Path:
        return self.root / "data/copies" / f"{self.prefix}.tsv"

    @property
    def fates(self) -> Path:
        return self.interim_folder("manifests") / f"{self.prefix}_/fates"

    @property
    def corpus_overview(self) -> Path:
        return self.root / "state/corpus_overview.json"

    def packed_cuts(self, set_name: str, stage: str = "cuts") -> Path:
        """The cuts but for speed copies, in recording order, readable shard by shard."""
        return self.interim(stage, f"{self.prefix}_{set_name}")

    def normalized(self, set_name: str) -> Path:
        return self._manifest("normalized", "supervisions", set_name)

    def cuts(self, set_name: str) -> Path:
        return self._manifest("cuts", "cuts", set_name)

    @property
    def fbank(self) -> Path:
        return self.root / "data/fbank"

    def fbank_cuts(self, set_name: str) -> Path:
        return self._manifest("fbank", "cuts", set_name)

    @property
    def musan_cuts(self) -> Path:
        return self.fbank / "musan_cuts.jsonl.gz"

    def piece(self, manifest: Path, set_name: str, number: int) -> Path:
        """Where icefall's GigaSpeech data module looks for the pieces of a manifest."""
        name = manifest.name.replace(".jsonl.gz", f".{number:08d}.jsonl.gz")
        return manifest.parent / f"{self.prefix}_{set_name}_split" / name

    def numbered(self, manifest: Path, number: int) -> Path:
        return manifest.with_name(manifest.name.replace(".jsonl.gz", f".{number}.jsonl.gz"))

    def fbank_archives(self, set_name: str) -> Path:
        return self.fbank / f"{self.prefix}_feats_{set_name}"

    def codec_cuts(self, set_name: str) -> Path:
        return self._manifest("codec", "cuts", set_name)

    def codec_archives(self, codec: str, set_name: str) -> Path:
        return self.root / "data/codec" / f"{self.prefix}_{codec}_{set_name}"

    def mel_vq_model(self, num_codebooks: int) -> Path:
        return self.root / "exp/codec" / f"mel_vq_cb{num_codebooks}.npz"

    def bpe_model(self, vocab_size: int) -> Path:
        return self.root / f"data/lang_bpe_{vocab_size}/bpe.model"

    @property
    def char_tokens(self) -> Path:
        return self.root / "data/lang_char/tokens.txt"

    def tokenized_cuts(self, set_name: str) -> Path:
        return self._manifest("tokenized", "cuts", set_name)

    def joined_tokenized_cuts(self, role: str) -> Path:
        """`role` is train, dev or test."""
        return self.root / f"data/tokenized/cuts_{role}.jsonl.gz"

    @property
    def phoneme_symbols(self) -> Path:
        return self.root / "data/tokenized/unique_text_tokens.k2symbols"

    def teacher_scores(self, teacher: str) -> Path:
        return self.root / "exp/vq" / f"ctc_greedy_search-{short_name(teacher)}"

    def embeddings(self, teacher: str, layer: int, num_utts: int) -> Path:
        folder = self.root / "exp/vq" / f"{short_name(teacher)}_layer{layer}"
        return folder / f"num_utts_{num_utts}-layer_{layer}-embedding_embeddings.h5"

    def quantizer(self, teacher: str, layer: int, num_codebooks: int, num_utts: int) -> Path:
        folder = self.root / "exp/vq" / f"{short_name(teacher)}_layer{layer}_cb{num_codebooks}"
        return folder / f"num_utts-{num_utts}-layer-{layer}-num_codebooks_{num_codebooks}-quantizer.pt"

    def vq_fbank(self, layer: int, num_codebooks: int) -> Path:
        return self.root / f"data/vq_fbank_layer{layer}_cb{num_codebooks}"

    def vq_cuts(self, layer: int, num_codebooks: int, set_name: str) -> Path:
        return self.vq_fbank(layer, num_codebooks) / self.fbank_cuts(set_name).name

    def vq_archives(self, layer: int, num_codebooks: int, set_name: str) -> Path:
        return self.vq_fbank(layer, num_codebooks) / f"{self.prefix}_codebook_indexes_{set_name}"

    @property
    def audit_table(self) -> Path:
        return self.root / "exp/audit/ranked.tsv"

    def audit_scores(self, set_name: str) -> Path:
        return self.interim("audit", f"{self.prefix}_{set_name}/scores")

    def kaldi_dir(self, set_name: str) -> Path:
        return self.root / "data/kaldi" / set_name

    @property
    def hubert(self) -> "HubertDir":
        return HubertDir(self.root / "data/hubert")

    def kmeans_model(self, variant: str) -> Path:
        return self.root / "exp/kmeans" / f"{variant}.npz"

    def pretrained(self, tag: str) -> "RunFolder":
        return RunFolder(self.root / "exp/pretrain" / tag)

    def student(self, tag: str) -> "RunFolder":
        return RunFolder(self.root / "exp/asr" / tag)

    def student_tags(self) -> list[str]:
        return sorted({path.parent.name for path in self.root.glob("exp/asr/*/*.pt")})

    @property
    def student_results(self) -> Path:
        return self.root / "exp/asr/RESULTS.md"

    def _manifest(self, folder: str, kind: str, set_name: str) -> Path:
        return self.root / "data" / folder / f"{self.prefix}_{kind}_{set_name}.jsonl.gz"


@dataclass(frozen=True)
class HubertDir:
    """fairseq's layout. A split is train, valid, or a shard of train."""

    root: Path

    @staticmethod
    def shard(number: int, count: int) -> str:
        return f"train_{number}_{count}"

    @property
    def description(self) -> Path:
        return self.root / "export.json"

    def audio(self, key: str) -> Path:
        return self.root / "audio" / key

    def table(self, split: str) -> Path:
        return self.root / f"{split}.tsv"

    def splits(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob("[!.]*.tsv"))

    def labels(self, split: str, name: str) -> Path:
        return self.root / f"{split}.{name}"

    def padded_labels(self, split: str, name: str) -> Path:
        return self.root / f"{split}.{name}.npy"

    def dictionary(self, name: str) -> Path:
        return self.root / f"dict.{name}.txt"

    def label_names(self) -> list[str]:
        """Those that have a dictionary, with numbered ones in the order of their numbers."""
        names = (path.name[5:-4] for path in self.root.glob("dict.?*.txt"))
        return sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name))


@dataclass(frozen=True)
class RunFolder:
    """One run of training."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / "run.json"

    def checkpoint(self, name: str) -> Path:
        """`name` is last, best or averaged."""
        return self.root / f"{name}.pt"

    @property
    def has_weights(self) -> bool:
        return any(self.root.glob("*.pt"))

    def epoch(self, number: int) -> Path:
        return self.checkpoint(f"epoch-{number}")

    def epochs(self) -> list[int]:
        """Those that are kept."""
        found = (re.fullmatch(r"epoch-([0-9]+)\.pt", path.name) for path in self.root.glob("epoch-*"))
        return sorted(int(each[1]) for each in found if each)

    @property
    def log(self) -> Path:
        return self.root / "train.log"

    @property
    def curves(self) -> Path:
        return self.root / "tensorboard"

    @property
    def training_text(self) -> Path:
        return self.root / "training_text.txt.gz"

    @property
    def centres(self) -> Path:
        return self.root / "centres.npy"

    @property
    def decoding(self) -> Path:
        return self.root / "decode"

    @property
    def lm(self) -> Path:
        return self.decoding / "lm.arpa"

    @property
    def export(self) -> Path:
        return self.root / "export"


def score_file(folder: Path, kind: str, set_name: str, method: str) -> Path:
    """`kind` is recogs, errs, wer-summary or the like."""
    return folder / f"{kind}-{set_name}-{method}.txt"
