"""Saying so when an option was given that does nothing in this run."""

from collections.abc import Collection

from khumbu.engine.run import Run
from khumbu.recipe.configuring import PER_RUN
from khumbu.settings.common import Settings
from khumbu.settings.option import options_of

_WITH_A_MODEL = ("codec", "teacher", "codebooks")
# What is easily typed for another option: that one, and the stages that it is for.
_MISTAKEN_FOR: dict[str, list[tuple[str, tuple[str, ...]]]] = {
    "max_duration": [("batch_duration", _WITH_A_MODEL), ("pretrain_max_duration", ("pretrain",))],
    "batch_size": [("batch_duration", _WITH_A_MODEL), ("pretrain_max_duration", ("pretrain",))],
    "world_size": [("nj", _WITH_A_MODEL)],
    "num_nodes": [("nj", _WITH_A_MODEL)],
    "precision": [("teacher_precision", ("teacher", "codebooks"))],
    "split": [("split_sets", ("fbank", "codebooks"))],
    "num_epochs": [("pretrain_epochs", ("pretrain",))],
    **{name: [(f"pretrain_{name}", ("pretrain",))] for name in ("preset", "lr", "warmup_steps", "accum_grad")},
}


def notice_idle_options(run: Run, given: Collection[str], chosen: list[str]) -> None:
    """One that was likely meant for another is not remembered, or it would change a later stage unnoticed."""
    stages, known, notices = (
        [run.stage(name) for name in chosen],
        PER_RUN | run.recipe.options,
        run.configuration.notices,
    )
    kinds = {kind for stage in stages for kind in stage.kinds_read()}
    taken = {name for kind in kinds for name in (*kind.options(), *kind.also_takes)}
    taken |= {*options_of(Settings), *run.recipe.corpus.takes}
    by_owner: dict[str, list[str]] = {}
    for name in (name for name in given if name in run.recipe.options and name not in taken):
        owner = next((str(kind.info) for kind in run.recipe.stages.values() if name in kind.options()), "")
        if meant := [known[other].flag for other, own in _MISTAKEN_FOR.get(name, ()) if set(own) & set(chosen)]:
            run.configuration.chosen.pop(name, None)
            notices.append(
                f"{known[name].flag} does nothing in this run, and is not remembered: it is for {owner}. "
                f"For these stages, give {' or '.join(meant)}"
            )
        elif owner:
            by_owner.setdefault(owner, []).append(known[name].flag)
    notices += (
        f"not used in this run, but remembered for {owner}: {' '.join(flags)}" for owner, flags in by_owner.items()
    )
    for stage in stages:
        borrowed = {name for other in stages for name in other.also_takes}
        for name, why in stage.idle_options().items() if stage.options().keys() & given else ():
            if name in given and name not in borrowed:
                notices.append(f"{known[name].flag} does nothing in this run: {why}")
    if "batch_duration" in given and set(chosen) <= {"train", "pretrain"}:
        flags = " or ".join("--max-duration" if name == "train" else "--pretrain-max-duration" for name in chosen)
        notices.append(f"--batch-duration does nothing in this run. For training, give {flags}")
