"""Finding a recipe's stages, options and corpora: in khumbu's scripts, and then in the recipe's own local/.

Code is loaded from recipes only, never from a corpus.
"""

import ast
import copy
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from khumbu import places
from khumbu.code.fingerprint import DECORATORS
from khumbu.code.folders import import_from, source_of
from khumbu.code.reference import DECLARED
from khumbu.codecs.table import CODECS
from khumbu.corpora.corpus import Corpus
from khumbu.corpora.table import CORPORA
from khumbu.engine.stage import Stage
from khumbu.errors import UserError, did_you_mean
from khumbu.recipe.declaration import decorated
from khumbu.scores.names import SCORES
from khumbu.settings import values
from khumbu.settings.common import RunOptions, Settings
from khumbu.settings.option import Option, options_of
from khumbu.table.calls import OwnModel
from khumbu.table.per_cut import PerCutStage
from khumbu.table.table import OF_THE_SOUND

_OTHER_NAMES = ("report", "rejects", "codebook_indexes", "all")  # that a stage's files, fields or flags would meet
# No recipe has an option of one of these names. It may have one of any name that khumbu has gained since 0.2.0.
OPTIONS_OF_0_2 = """
    accum_grad aligner aligner_precision allow_commands alpha audit_teacher augmentation_effects augmentation_probs
    average_epochs bandwidth batch_duration batch_size beam_size beta channel_column check_md5 checkpoint cmd
    codebook_indexes codebook_loss_scale codec codec_codebooks codec_engine codec_model config context_direction
    context_window corpus corpus_dir corpus_format cqt_loss_bin_dataloader cutoff_prob cutoff_top_n dask
    dask_dashboard dask_options data decoding_method default_stages demo_utterances dev_fraction dev_sets device
    distillation_layer distillation_target do_valid_set_test dropout dry_run dynamic_crops dynamic_crops_epoches
    embedding_layer enable_padding end_column exclude_ids export_shard_seconds export_window exports fbank_dir
    features fine_tuning first_channel force freeze_norm grad_clip inbatch_noise_augment_len_range
    inbatch_noise_augment_number_range inbatch_noise_augment_volume init_model joint_codebook_loss kaldi_feats keep
    keep_punctuation kmeans_layer label_dir label_rate label_sets labels language language_switch lm lm_order
    lm_text lm_unit load_random_data_shard lr lr_decay lr_schedule mask_length mask_prob max_audit_score
    max_duration max_hours max_hours_per_speaker max_keep_size max_reject_rate max_sample_size max_segment
    max_teacher_wer max_updates max_utterance min_sample_size min_segment mirror model_type musan musan_dir
    musan_prob nj normalize num_clusters num_codebooks num_epochs num_mel_bins num_nodes num_rnn_layers num_utts
    numpy_memmap_label only_sets pad_audio parts path_column perturb_speed precision precomputed_features prefix
    preset pretrain_accum_grad pretrain_epochs pretrain_lr pretrain_max_duration pretrain_preset
    pretrain_warmup_steps quantizer quantizer_steps quantizer_trainer random_crop recipe recompute replace_corpus
    report retries rnn_size rnn_type round_trip_seconds sample_rate scores scoring_rules seed self_sufficient
    set_column sets_by_name shard_seconds sharding_data shuffle shuffle_method single_target skip_stages sortagrad
    speaker_column spec_augment split split_sets stage start_column status stop_stage storage_type store_labels
    table_quotes tag teacher teacher_precision test_fraction test_sets text_column text_encoding text_extractor
    text_rules tie tier token_type token_types train_sets training_seed transcriber transcript_times vocab_size
    warmup_steps warp weight_decay weights with_stress word_list work_dir worker_timeout world_size
""".split()  # noqa: SIM905


class Catalogue(NamedTuple):
    stages: dict[str, type[Stage]]  # in the order in which they run
    options: dict[str, Option]  # all that a work directory may remember
    corpora: dict[str, type[Corpus]]
    models: dict[str, type[OwnModel]] = {}  # noqa: RUF012


def declared_in(folder: Path, stem: str) -> Iterator[tuple[Any, Any]]:
    """Each function or class of that file that is decorated, with what it declares."""
    module = import_from(folder, stem)
    for target in list(vars(module).values()):
        if getattr(target, "__module__", None) == module.__name__ and DECLARED in getattr(target, "__dict__", ()):
            yield target, getattr(target, DECLARED)


def scripts_with(*decorators: str) -> list[Any]:
    is_decorated = re.compile(rf"\n@({'|'.join(decorators)})\(".encode()).search
    paths = (path for path in sorted(places.SCRIPTS.glob("[!.]*.py")) if is_decorated(path.read_bytes()))
    return [declared for path in paths for _, declared in declared_in(places.SCRIPTS, path.stem)]


@cache
def built_in() -> Catalogue:
    stages = _in_order(scripts_with("stage", "per_cut"))
    options = options_of(Settings) | {name: each for stage in stages.values() for name, each in stage.options().items()}
    return Catalogue(stages, options, CORPORA)


@cache
def catalogue_of(*folders: Path) -> Catalogue:
    """Of a recipe whose own files are in these."""
    stages, options, corpora = dict(built_in().stages), dict(built_in().options), dict(built_in().corpora)
    paths = (path for folder in folders for path in sorted(folder.glob("[!.]*.py")) if _declares_anything(path))
    found, models = _declared_in_all(paths), dict[str, Any]()
    for target, declared in found:
        with _blaming(target):
            is_corpus = issubclass(declared, Corpus)
            _add_options(options, declared.declared if is_corpus else declared.options())
            name, table = (declared.prefix, corpora) if is_corpus else (declared.info.name, stages)
            table = models if issubclass(declared, OwnModel) else table
            # One of khumbu's optional steps gives way to a recipe's own of that name.
            is_taken = name in table and not (table is stages and stages[name].only_with and not stages[name].code)
            if is_taken or not (table is not stages or _is_free(name)):
                raise UserError(f"the name {name} is taken, or is not of letters, digits and _. Give it another.")
            table[name] = declared
    for _, declared in found:
        if issubclass(declared, PerCutStage):  # a step's column is among what it reads, or it would not see it
            steps = (name for name in declared.read_fields or () if name in stages and name not in declared.reads)
            declared.reads = (*declared.reads, *steps)
            declared.info = declared.info._replace(after=_last_of(declared.reads, stages))
    for target, declared in found:
        with _blaming(target):
            _check(declared, stages, options)
    if codecs := [name for name, model in models.items() if model.role == "codec"]:
        options["codec"] = copy.copy(options["codec"])
        options["codec"].parse = values.Choice(*dict.fromkeys((*codecs, *CODECS, "auto")))
    return Catalogue(_in_order(list(stages.values())), options, corpora, models)


def _last_of(names: tuple[str, ...], stages: dict[str, Any]) -> str:
    """Any step that follows fbank runs after all that do not."""

    def follows_fbank(name: str, depth: int = 0) -> bool:
        earlier = stages[name].reads if name in stages and name != "cuts" and depth < len(stages) else ()
        return name == "fbank" or any(follows_fbank(each, depth + 1) for each in earlier)

    return max(reversed(names), key=lambda name: (follows_fbank(name), name != "fbank"))


def _declared_in_all(paths: Iterable[Path]) -> list[tuple[Any, Any]]:
    before = len(decorated)
    found = [pair for path in paths for pair in declared_in(path.parent, path.stem)]
    known = {(inspect.getfile(target), target.__name__) for target, _ in found}  # a file may be imported twice
    for target in decorated[before:]:
        if ((file := inspect.getfile(target)), target.__name__) not in known and Path(file).parent != places.SCRIPTS:
            why = "must be decorated where it is defined, in a file of local/ itself, and under no other decorator"
            with _blaming(target):
                raise UserError(f"{target.__name__} {why}.")
    return found


def _declares_anything(path: Path) -> bool:
    """Other files are not run: a local/ may hold scripts of any kind."""
    if not path.is_file() or b"khumbu" not in (source := source_of(path)):
        return False
    try:
        nodes = list(ast.walk(ast.parse(source, path)))
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path}:{getattr(error, 'lineno', None) or 1}: {getattr(error, 'msg', error)}") from None
    taken = {
        each.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module == "khumbu"
        for each in node.names
    }
    decorators = (ast.unparse(each) for node in nodes for each in getattr(node, "decorator_list", ()))
    taken |= {found[1] for text in decorators if (found := re.match(r"\w+\.(\w+)", text))}
    if taken & {*DECORATORS, "*"} and "." in path.stem:
        raise UserError(f"{path} has a dot in its name, so Python cannot import it. Rename it, or move it away.")
    return bool(taken & {*DECORATORS, "*"})


@contextmanager
def _blaming(target: Any) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{inspect.getfile(target)}:{inspect.getsourcelines(target)[1]}: {error}") from None


def _is_free(name: str) -> bool:
    outputs = (each for stage in built_in().stages.values() for each in stage.outputs())
    folders = [each.template.split("/")[1] for each in outputs if each.template.startswith("data/")]
    folders = [each for each in folders if each != "{name}"] + list(built_in().options["exports"].parse.item.by_word)  # type: ignore[attr-defined]
    is_taken = any(re.fullmatch(re.sub(r"\{\w+\}", ".*", folder), name) for folder in folders) or name in _OTHER_NAMES
    return bool(re.fullmatch(r"[^\W\d]\w{0,99}", name)) and not is_taken


def _add_options(options: dict[str, Option], more: dict[str, Option]) -> None:
    """Two steps may share one, if they declare it alike.

    Where khumbu has gained an option of the same name, the recipe keeps the name and khumbu's becomes --khumbu-NAME.
    """
    taken = built_in().options | options_of(RunOptions)
    for name, each in more.items():
        if (
            name in OPTIONS_OF_0_2
            or (hasattr(Settings, name) and name not in taken)
            or name in ("help", "format_version")
        ):
            raise UserError(f"khumbu has an option {each.flag}. Rename yours, or take its value with `*, {name}`.")
        each.key = f"{name} of the recipe" if name in taken else name
        if name in options and options[name] is taken.get(name):
            options[f"khumbu_{name}"] = ours = copy.copy(options.pop(name))
            ours.name = f"khumbu_{name}"
        if name != name.lower() or name.startswith("_"):
            raise UserError(f"the option {name} must have a name in lower case, which starts with a letter.")
        if not options.setdefault(name, each).is_like(each):
            raise UserError(f"another step has an option {each.flag}, with another default or type. Rename one.")


def _check(declared: Any, stages: dict[str, Any], options: dict[str, Option]) -> None:
    is_corpus = issubclass(declared, Corpus)
    for name in (name for name in (declared.takes if is_corpus else declared.also_takes) if name not in options):
        raise UserError(f"{name} has no default, and is no option of another stage.{did_you_mean(name, options)}")
    if is_corpus or issubclass(declared, OwnModel):
        return
    if declared.info.number is not None:
        raise UserError('only khumbu\'s own stages have numbers. Say which it follows, as in @stage(after="fbank").')
    followed = [name for name, stage in stages.items() if not stage.info.by_itself]
    for name in (name for name in (declared.info.after, *declared.reads) if name not in followed):
        raise UserError(f"there is no stage {name!r} to follow.{did_you_mean(str(name), followed)}")
    order = list(_in_order(list(stages.values())))
    if declared.info.name not in order:
        raise UserError(f"{declared.info.name} and the stages that it follows go round in a circle.")
    for name in declared.reads if issubclass(declared, PerCutStage) else ():
        if not (name == "cuts" or issubclass(stages[name], PerCutStage)):
            raise UserError(f"a per_cut step can follow cuts, fbank or another such step, and not {name}.")
    for name in {*SCORES} & {*(getattr(declared, "read_fields", None) or ())} - stages.keys():
        raise UserError(
            f"a step cannot read the score {name}. Copy that step from khumbu/recipe/scores.py, and read it."
        )
    if declared.changes:
        _check_changes(declared, stages)
    if declared.only_with and declared.only_with not in declared.options():
        raise UserError(f"only_with must name one of its options, and not {declared.only_with}.")
    if hasattr(declared, "pooled") and order.index(declared.info.name) < order.index("cuts"):
        raise UserError("it is given cuts, so it must follow cuts or a later stage.")
    for name in (name for name in declared.reads if order.index(name) > order.index(declared.info.name)):
        raise UserError(f"it reads {name}, which runs after it. Give after={name!r}, or name that one last.")


def _check_changes(declared: Any, stages: dict[str, Any]) -> None:
    name, earlier = declared.info.name, with_earlier_ones(declared.info.name, stages)
    for other in (stages[each] for each in sorted(earlier - {name})):
        if not other.extends or (declared.changes in OF_THE_SOUND and other.changes not in OF_THE_SOUND):
            raise UserError(
                f"{name} changes the {declared.changes}, so it runs before {other.info.name} and cannot follow it."
            )
    for other in (each.info.name for each in stages.values() if each.changes == declared.changes and each.code):
        if other not in earlier and name not in with_earlier_ones(other, stages):
            raise UserError(
                f'{name} and {other} both change the {declared.changes}. Give one after="{other}" or after="{name}".'
            )


def with_earlier_ones(name: str, stages: Mapping[str, Any]) -> set[str]:
    """The stage, and all that it follows from stage 3 on."""
    found = [name]
    for each in found:
        found += [other for other in stages[each].reads if other in stages and other not in ("cuts", *found)]
    return set(found)


def _in_order(stages: list[type[Stage]]) -> dict[str, type[Stage]]:
    """Each numbered one is followed by those that were added after it: first all that extend the cuts."""

    def followers(leader: type[Stage]) -> Iterator[type[Stage]]:
        for stage in (stage for stage in stages if stage.info.after == leader.info.name):
            yield from (stage, *followers(stage))

    numbered = sorted((stage for stage in stages if stage.info.number is not None), key=lambda s: s.info.number or 0)
    groups = ([leader, *sorted(followers(leader), key=lambda stage: not stage.extends)] for leader in numbered)
    return {stage.info.name: stage for group in groups for stage in group}
