"""What a run says of itself: the settings in force, --status and --dry-run."""

import textwrap

from khumbu.engine.activity import describe_activity
from khumbu.engine.locks import is_being_written
from khumbu.engine.runner import summary
from khumbu.engine.stage import Run, Stage
from khumbu.settings.schema import OPTIONS, Settings
from khumbu.settings.values import show

# Shown only once a recipe or its user has set them.
_SELDOM_USED = (
    "mirror",
    "check_md5",
    "dev_fraction",
    "test_fraction",
    "tier",
    "codec_engine",
    "tie",
    "language_switch",
    "keep_punctuation",
    "demo_utterances",
    "allow_commands",
    "split_sets",
    "scoring_rules",
    *("joint_codebook_loss", "lr_schedule", "accum_grad", "max_utterance", "sortagrad", "shuffle_method"),
    *("freeze_norm", "world_size", "num_nodes", "cutoff_prob", "cutoff_top_n"),
    *("export_window", "sharding_data", "kmeans_layer", "num_clusters", "labels", "normalize", "pad_audio"),
    *("enable_padding", "random_crop", "store_labels", "numpy_memmap_label", "load_random_data_shard"),
    *("dynamic_crops", "dynamic_crops_epoches", "inbatch_noise_augment_volume", "single_target", "fine_tuning"),
    "do_valid_set_test",
)


def print_heading(run: Run) -> None:
    print(f"khumbu: recipe {run.settings.recipe}, work directory {run.work.root}", flush=True)


def print_settings(run: Run, stages: list[Stage]) -> None:
    """Those that bear on the given stages. A no-break space keeps each on one line while wrapping."""
    entries = []
    for name, option in OPTIONS.items():
        bears = option.owner is Settings and name != "recipe" and any(option.bears_on(s.info.name) for s in stages)
        if name in _SELDOM_USED and name not in run.configuration.stated:
            continue
        if bears and (value := getattr(run.settings, name)) is not None:
            text = show(value)
            entries.append(f'{name}="{text}"' if not text or " " in text else f"{name}={text}")
    joined = " ".join(entry.replace(" ", "\u00a0") for entry in entries)
    wrapped = textwrap.fill(
        joined, 110, initial_indent="settings: ", subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    print(wrapped.replace("\u00a0", " "), flush=True)


def print_state(stage: Stage, after: list[Stage], forced: bool, dry_run: bool) -> None:
    """`after` are the unfinished stages that it follows."""
    verdict = stage.verdict()
    follows = f"after {after[-1].info}" if after else ""
    if dry_run and forced:
        print(f"{stage.info}: would be redone (--force)")
    elif verdict.done and not after:
        print(summary(stage, verdict, "up to date"))
    elif verdict.done:
        standing = f"its {verdict.shards} shards stand for now; " if verdict.shards else ""
        print(f"{stage.info}: {standing}to be checked again {follows}")
    else:
        state = "would run" if dry_run else "out of date" if verdict.begun else "not run yet"
        print(f"{stage.info}: {state}{', ' if after else ''}{follows}")
        for reason in verdict.reasons if verdict.begun else ():
            print(f"  {reason}")
    # A stage that is being redone under --force still looks done.
    if not dry_run and (not verdict.done or is_being_written(stage.work, stage.info.name)):
        for line in describe_activity(stage.work, stage.info.name):
            print(f"  {line}")
