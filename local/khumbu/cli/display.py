"""What a run says of itself: the settings in force, --status and --dry-run."""

import textwrap
from collections.abc import Iterable

from khumbu.engine.activity import describe_activity
from khumbu.engine.locks import is_being_written
from khumbu.engine.run import Run
from khumbu.engine.runner import summary
from khumbu.engine.stage import Stage, settings_in_force


def print_heading(run: Run) -> None:
    print(f"khumbu: recipe {run.settings.recipe}, work directory {run.work.root}", flush=True)
    for notice in run.configuration.notices:
        print(notice)


def print_settings(run: Run, stages: list[Stage], notices: Iterable[str] = ()) -> None:
    """Those that bear on the given stages, but for any that are off or empty unasked."""
    entries = [
        f'{name}="{text}"' if not text or " " in text else f"{name}={text}"
        for name, text in settings_in_force(stages).items()
        if name != "recipe" and (name in run.configuration.stated or text not in ("", "false"))
    ]
    # A no-break space keeps each on one line.
    joined = " ".join(entry.replace(" ", "\u00a0") for entry in entries)
    wrapped = textwrap.fill(
        joined, 110, initial_indent="settings: ", subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    print(wrapped.replace("\u00a0", " "), *notices, sep="\n", flush=True)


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
