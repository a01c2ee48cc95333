"""Starting a run, and the stages that its options ask for."""

import math
from collections.abc import Mapping
from typing import Any

from khumbu.corpora.steps.reader import corpus_of, is_in_a_new_place, require_same_corpus
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage
from khumbu.errors import UserError, did_you_mean
from khumbu.migration import migrating
from khumbu.recipe import with_musan
from khumbu.recipe.combining import take_parts
from khumbu.recipe.configuring import MADE_BY, configure


def start_run(command_line: Mapping[str, Any]) -> Run:
    run = Run(configure(command_line))
    if run.settings.corpus_dir and run.work.root.is_relative_to(run.settings.corpus_dir.resolve()):
        raise UserError(f"--work-dir {run.work.root} is inside --corpus-dir, which is never written to.")
    with migrating(run):
        take_parts(run, start_run)
        _settle_speakers(run)
        _settle_sets(run)
        if is_in_a_new_place(run) and not run.options.replace_corpus:
            require_same_corpus(run)
    if run.work.root.exists() and not (run.options.status or run.options.dry_run):
        corpus_of(run).remember()
    return run


def _settle_speakers(run: Run) -> None:
    """Long recordings that were cut without regard to turns keep their segments, until --speakers is given."""
    if run.recipe.corpus.is_unsegmented and run.settings.speakers is None and not any(run.stamps.names("manifests")):
        run.configuration.choose(speakers="turns")
        run.forget()


def _settle_sets(run: Run) -> None:
    """Fill the roles that nobody has stated with the sets that the corpus has, and check the result."""
    configuration, options = run.configuration, run.options
    if "dev_sets" in configuration.stated and not run.settings.dev_sets:  # so hold nothing out for one
        configuration.settings = run.settings.replace(dev_fraction=0.0)
    if not run.settings.test_sets:
        configuration.settings = run.settings.replace(test_fraction=0.0)
    found = corpus_of(run).found_sets()
    named = run.settings.all_sets
    unstated = {
        role: tuple(n for n in names if n not in named)
        for role, names in found.items()
        if role not in configuration.stated
    }
    configuration.settings = run.settings.replace(**unstated)

    sets = run.settings.all_sets
    for name in sets:
        if sets.count(name) > 1:
            raise UserError(f"{name} is in more than one of --train-sets, --dev-sets and --test-sets; keep it in one.")
    if not sets:
        raise UserError("--train-sets, --dev-sets and --test-sets are all empty; name at least one set.")
    known = (*sets, with_musan.NAME) if with_musan.wants_musan(run.settings) else sets
    for name in options.only_sets:
        if name not in known:
            raise UserError(f"--only-sets: {name} is not among this work directory's sets.{did_you_mean(name, known)}")


def make_stage(run: Run, name: str, sets: tuple[str, ...] | None = None) -> Stage:
    stage: Stage = run.stage(name, sets or run.sets)
    return with_musan.WithMusan(stage) if stage.info.number in with_musan.STAGES else stage


def stage_as_run(run: Run, name: str) -> Stage:
    """One that only its script runs is taken over the sets that it has been run on."""
    stage = make_stage(run, name)
    done = tuple(
        each for each in run.sets if any(run.stamps.find(name, stage.key(each) + end) for end in ("", "/manifest"))
    )
    return make_stage(run, name, done) if stage.info.by_itself else stage


def leading_number(run: Run, name: str) -> int:
    """Its own, or that of the numbered stage that it follows."""
    info = run.recipe.stages[name].info
    return leading_number(run, info.after) if info.number is None else int(info.number)


def _stages_to_make(run: Run) -> set[int | str]:
    """Those that --make needs. An earlier result that they would carry is brought up to date too."""
    wanted = [run.stage(name) for each in run.settings.make for name in MADE_BY.get(each, ("export",))]
    if (
        "student" in run.settings.make
        and "teacher" in run.configuration.chosen
        and run.settings.codebook_loss_scale != 0
    ):
        wanted.append(run.stage("codebooks"))  # whoever names a teacher wants the student to learn from it
    used = [each for stage in wanted for each in stage.may_use() if any(run.stamps.names(each.info.name))]
    needed = [each for stage in (*wanted, *used, run.stage("cuts")) for each in (stage, *stage.upstream())]
    return {leading_number(run, each.info.name) for each in needed if not each.info.by_itself}


def chosen_stages(run: Run) -> list[str]:
    """An added stage comes with the numbered one that it follows."""
    options = run.options
    numbers = {name: leading_number(run, name) for name, stage in run.recipe.stages.items() if not stage.info.by_itself}

    def place(stage: int | str, side: float) -> tuple[int, float]:
        return (numbers[stage], run.place(stage)) if isinstance(stage, str) else (stage, side)

    first, last = options.stage or 0, options.stop_stage
    low, high = place(first, -math.inf), place(10**9 if last is None else last, math.inf)
    if low[0] > max(numbers.values()):
        raise UserError(f"--stage {first}: the last stage is {max(numbers.values())}.")
    if high < max(low, (0, 0)):
        raise UserError(f"--stage {first} --stop-stage {last} is an empty range: it ends before it starts.")
    names = [name for name in numbers if low <= place(name, 0) <= high]
    if "make" in run.configuration.chosen and run.settings.make:
        made = _stages_to_make(run)
        names = [name for name in names if numbers[name] in made]
    elif last is None and (defaults := _stages_to_make(run) if run.settings.make else set(run.recipe.default_stages)):
        names = [name for name in names if {name, numbers[name]} & {*defaults, first if low[0] > 0 else 0}]
    if not (names := [name for name in names if not {name, numbers[name]} & set(options.skip_stages)]):
        raise UserError("--stage, --stop-stage, --skip-stages and --make leave no stage to run.")
    return names
