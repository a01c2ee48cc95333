"""`@stage`: a whole stage. Every script of local/ declares its own with it."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from khumbu.code.reference import Reference
from khumbu.engine.info import StageInfo
from khumbu.engine.stage import Stage
from khumbu.recipe.declaration import mark, name_of, parameters_of, require, summary_of
from khumbu.steps.own.whole_sets import WholeSetStage

T = TypeVar("T", bound=Callable[..., Any])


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
        declared.info, declared.code = info, Reference.to(target).code
        if number is None and not declared.reads:
            declared.reads = (after,)
        return mark(target, declared)

    return declare
