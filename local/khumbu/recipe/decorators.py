"""What scripts and recipes are written with: `per_cut`, `stage`, `corpus`, `codec`, `teacher` and `tool`."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast, overload

from khumbu.changes.stage import ChangingStage
from khumbu.code.reference import DECLARED, Reference
from khumbu.corpora.own import OwnCorpus
from khumbu.engine.info import StageInfo
from khumbu.engine.stage import Stage
from khumbu.engine.work_dir import Output
from khumbu.recipe.declaration import Parameters, attribute_options, mark, name_of, parameters_of, require, summary_of
from khumbu.report import sections
from khumbu.settings.option import Option
from khumbu.table.calls import OwnModel
from khumbu.table.extractor import Extractor
from khumbu.table.per_cut import OF_THE_AUDIO, PerCutStage
from khumbu.table.table import CHANGEABLE
from khumbu.table.whole_sets import WholeSetStage

T = TypeVar("T", bound=Callable[..., Any])


def per_cut(
    rate: Any = None,
    *,
    after: str | tuple[str, ...] = (),
    reads: str | tuple[str, ...] | None = None,
    changes: str = "",
    writes: str = "",
    frame_shift: float | None = None,
    copies: bool = True,
    gigabytes: float = 0.5,
    only_with: str = "",
    needs: str | tuple[str, ...] = (),
    number: int | None = None,
    planner: type[PerCutStage] | None = None,
) -> Callable[[T], T]:
    """On a function `(cut, samples)`, a class whose instances are one, or a subclass of `Extractor`.

    What it returns lands in `cut.custom`, unless it `changes` the cut or `writes` its features. docs/own-steps.md has
    the other arguments. khumbu's own stages also have a `number`, and may have a `planner` that adds to their plan.
    """
    if callable(rate):
        return cast(Callable[[T], T], per_cut()(rate))
    _require_rate(rate, frame_shift)
    require(copies or not frame_shift, "a speed copy has other frames than its original, so frame_shift needs copies.")
    require(changes in ("", *CHANGEABLE), f"changes must be one of {', '.join(CHANGEABLE)}.")
    require(
        not (changes and (writes or frame_shift)), "a step that changes cuts has no frames, and writes no features."
    )
    require(writes in ("", "features"), 'writes must be "features", or be left out.')
    require(not writes or (rate and frame_shift), 'writes="features" needs a rate and a frame_shift.')
    earlier = _words(after) or ("cuts",)

    def declare(target: Any) -> Any:
        parameters, takes_samples, reads_the_cut = _signature_of(target, rate)
        has_fit = "fitted" in parameters.borrowed
        require(
            has_fit == hasattr(target, "fit"), "a class with `fit(cuts, file)` takes that file's path as `*, fitted`."
        )
        declared = (planner or (ChangingStage if changes else PerCutStage)).of(
            target,
            parameters.options,
            parameters.borrowed,
            info=StageInfo(name_of(target), number, earlier[-1] if number is None else "", summary_of(target)),
            reads=earlier,
            read_fields=None if reads is None else _words(reads),
            extends="" if writes else "cuts",
            changes=changes,
            writes=writes,
            only_with=only_with,
            needs_modules=_words(needs),
            rate=rate,
            frame_shift=frame_shift,
            speeds="all" if copies and not changes else "shared",
            gigabytes=gigabytes,
            takes_samples=takes_samples,
            reads_the_cut=reads_the_cut,
            sections=() if writes or changes else (sections.MEASURES,),
            **{"fitted": Output("exp/{name}/fitted", "what its `fit` wrote")} if has_fit else {},
        )
        return mark(target, declared)

    return declare


def _words(given: str | tuple[str, ...]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _require_rate(rate: object, frame_shift: float | None) -> None:
    is_a_rate = rate is None or (isinstance(rate, int) and 1000 <= rate <= 384_000)
    require(is_a_rate, "rate must be whole Hz, such as 16000.")
    require(frame_shift is None or frame_shift > 0, "frame_shift must be seconds, such as 0.01.")


def _signature_of(target: Any, rate: int | None) -> tuple[Parameters, bool, bool]:
    """Its options, whether it takes samples, and whether it reads more of the cut than its audio."""
    is_class, name = isinstance(target, type), target.__name__
    has_init = is_class and inspect.isfunction(target.__init__)
    init = parameters_of(target.__init__, is_method=True) if has_init else Parameters([], {}, ())
    require(not init.positional, f"{name}'s __init__ can take only options.")
    options = (attribute_options(target) if is_class else {}) | init.options
    if is_class and issubclass(target, Extractor):
        require(rate, "an Extractor needs a rate, such as 16000.")
        has_one = target.__call__ is not Extractor.__call__ or target.stream is not Extractor.stream
        require(has_one, f"{name} needs a __call__(self, samples) or a stream(self, blocks).")
        return Parameters([], options, init.borrowed), True, False
    function = inspect.getattr_static(target, "__call__") if is_class else target
    require(inspect.isfunction(function) or not is_class, f"{name} needs a __call__(self, cut, samples).")
    call, called = parameters_of(function, is_class), f"{name}'s __call__" if is_class else name_of(target)
    require(len(call.positional) in (1, 2), f"{called} must take the cut, maybe its samples, and then options.")
    reads_the_cut = hasattr(target, "batch") or _reads_more_than_audio(function, call.positional[0])
    return (
        Parameters([], options | call.options, init.borrowed + call.borrowed),
        len(call.positional) == 2,
        reads_the_cut,
    )


def codec(rate: int, frame_shift: float, codebooks: int, size: int) -> Callable[[T], T]:
    """On an `Extractor` that gives [frames, codebooks] of whole numbers below `size`. --codec takes its name."""
    return _model("codec", rate, frame_shift, (codebooks, size))


def teacher(rate: int, frame_shift: float, layers: int, width: int) -> Callable[[T], T]:
    """On an `Extractor` that takes `*, layer` and gives that layer's [frames, width]. --teacher takes its name."""
    return _model("teacher", rate, frame_shift, (layers, width))


def _model(role: str, rate: int, frame_shift: float, shape: tuple[int, int]) -> Callable[[T], T]:
    _require_rate(rate, frame_shift)

    def declare(target: Any) -> Any:
        require(
            isinstance(target, type) and issubclass(target, Extractor), f"a {role} is a subclass of khumbu.Extractor."
        )
        _, options, borrowed = _signature_of(target, rate)[0]
        more = {"info": StageInfo(name_of(target)), "role": role, "rate": rate, "frame_shift": frame_shift}
        return mark(target, OwnModel.of(target, options, borrowed, shape=shape, **more))

    return declare


class Tool(NamedTuple):
    function: Callable[..., Any]
    options: dict[str, Option]  # its own, which are passed by name
    also_takes: tuple[str, ...]
    arguments: str  # what it takes one or more of


def tool(*also_takes: str, arguments: str = "") -> Callable[[T], T]:
    """On a function that takes the command line's other options, then any arguments, and then its own options."""

    def declare(function: T) -> T:
        setattr(function, DECLARED, Tool(function, parameters_of(function).options, also_takes, arguments))
        return function

    return declare


def corpus(function: T) -> T:
    """On a function that takes --corpus-dir and yields an `Utterance` for each. Its name is the corpus's."""
    name, parameters = function.__name__, parameters_of(function)
    require(len(parameters.positional) == 1, f"{name} must take the corpus's folder, and then options.")
    *_, code, imports = Reference.to(function)
    attributes = {"prefix": name, "function": function, "code": code, "imports": imports}
    attributes |= {"declared": parameters.options, "takes": (*parameters.options, *parameters.borrowed)}
    return mark(function, type(name, (OwnCorpus,), attributes))


@overload
def stage(number: T) -> T: ...


@overload
def stage(
    number: int | None = None, name: str = "", *, after: str = "cuts", pooled: bool = False, by_itself: bool = False
) -> Callable[[T], T]: ...


def stage(
    number: Any = None, name: str = "", *, after: str = "cuts", pooled: bool = False, by_itself: bool = False
) -> Any:
    """On a subclass of `Stage`, or on a function `(cuts, folder)` that is called once for each set.

    Only khumbu's own stages have numbers; any other follows the stage that `after` names. A `pooled` function is
    called once, with all the training sets.
    """
    if callable(number):
        return stage()(number)

    def declare(target: Any) -> Any:
        own_name = name or name_of(target)
        info = StageInfo(own_name, number, after if number is None else "", summary_of(target), by_itself)
        if isinstance(target, type):
            require(issubclass(target, Stage), f"{target.__name__} must be a function, or a subclass of khumbu.Stage.")
            declared: Any = target
        else:
            parameters = parameters_of(target)
            require(len(parameters.positional) == 2, f"{own_name} must take the cuts and a folder, and then options.")
            declared = WholeSetStage.of(target, parameters.options, parameters.borrowed, pooled=pooled)
        declared.info, (*_, declared.code, declared.imports) = info, Reference.to(target)
        if number is None and not declared.reads:
            declared.reads = (after,)
        return mark(target, declared)

    return declare


def _reads_more_than_audio(function: Callable[..., Any], cut: str) -> bool:
    """If not, an edit of a transcript need not redo it."""
    if hasattr(function, "__wrapped__"):
        return True
    nodes = list(ast.walk(ast.parse(f"if True:\n{textwrap.indent(inspect.getsource(function), ' ')}")))
    harmless = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in OF_THE_AUDIO}
    return any(isinstance(node, ast.Name) and node.id == cut and node not in harmless for node in nodes)
