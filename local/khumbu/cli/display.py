"""What a run says of itself: the settings in force, --status and --dry-run."""

import shlex
import textwrap
from collections.abc import Iterable

from khumbu import places
from khumbu.engine.activity import describe_activity
from khumbu.engine.locks import is_being_written
from khumbu.engine.run import Run
from khumbu.engine.runner import summary
from khumbu.engine.stage import Stage, settings_in_force


def print_heading(run: Run) -> None:
    print(f"khumbu: recipe {run.settings.recipe}, work directory {run.work.root}", flush=True)
    for notice in run.configuration.notices:
        print(notice)


def print_settings(run: Run, stages: list[Stage], notices: Iterable[str] = (), in_full: bool = False) -> None:
    """Those that bear on the given stages and differ from the recipe's. With `in_full`, all that are on."""
    changed = run.configuration.changed
    entries = [
        f'{name}="{text}"' if not text or " " in text else f"{name}={text}"
        for name, text in settings_in_force(stages).items()
        if name != "recipe" and (name in changed or (in_full and text not in ("", "false")))
    ]
    # A no-break space keeps each on one line.
    joined = " ".join(entry.replace(" ", "\u00a0") for entry in entries)
    wrapped = textwrap.fill(
        joined, 110, initial_indent="settings: ", subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )
    for line in filter(None, (wrapped.replace("\u00a0", " "), *notices)):
        print(line, flush=True)


def print_ending(run: Run, with_next: bool) -> None:
    if with_next:
        print(f"results: {run.work.root}, in data/ and exp/")
        print(f"next: {_next_command(run)}")
    print(f"report: {run.work.report}")


def _next_command(run: Run) -> str:
    done = {name for name in run.stamps.stages() if any(run.stamps.names(name, shards=False))}
    work = f"--work-dir {shlex.quote(str(run.work.root))}"
    if run.recipe.corpus.is_synthesised and not run.settings.corpus_dir:
        return "for your own recordings, ./run.sh --recipe custom --corpus-dir FOLDER --work-dir NEW_FOLDER"
    if "pack" in done:
        return (
            f"to try the student, {'khumbu transcribe' if places.IS_INSTALLED else 'local/transcribe.py'} {work} AUDIO"
        )
    if "train" in done:
        return f"to score the student and pack it, ./run.sh {work} --stage 12 --stop-stage 13"
    if "codebooks" in done:
        return f"to train a student on these indexes, ./run.sh {work} --make student"
    if 9 in run.recipe.default_stages and not run.settings.make:
        return f"for codebook indexes, ./run.sh {work} --make indexes"
    if done & {"fbank", "codec", "export"}:
        return f"to train on it in Python, khumbu.batches({str(run.work.root)!r}); see docs/loading.md"
    return f"for features and a dataset, ./run.sh {work} --make 'fbank parquet'"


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
