"""`@per_cut`: a measure or a feature of each cut."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar, overload

from khumbu.code.reference import Reference
from khumbu.engine.info import StageInfo
from khumbu.recipe.declaration import Parameters, attribute_options, mark, name_of, parameters_of, require, summary_of
from khumbu.report import sections
from khumbu.steps.own.each_cut import OF_THE_AUDIO, EachCutStage

T = TypeVar("T", bound=Callable[..., Any])


@overload
def per_cut(rate: T) -> T: ...
@overload
def per_cut(
    rate: int | None = None,
    *,
    after: str | tuple[str, ...] = "cuts",
    frame_shift: float | None = None,
    copies: bool = True,
    gigabytes: float = 0.5,
) -> Callable[[T], T]: ...
def per_cut(
    rate: Any = None,
    *,
    after: str | tuple[str, ...] = "cuts",
    frame_shift: float | None = None,
    copies: bool = True,
    gigabytes: float = 0.5,
) -> Any:
    """On a function `(cut, samples)`, or a class whose instances are one. What it returns lands in `cut.custom`.

    The samples are mono float32 at `rate`, or at the recording's own. `frame_shift` says that an array's rows are
    frames, so many seconds apart. Without `copies`, speed copies share their original's result.
    """
    if callable(rate):
        return per_cut()(rate)
    require(
        rate is None or (isinstance(rate, int) and 1000 <= rate <= 384_000), "rate must be whole Hz, such as 16000."
    )
    require(frame_shift is None or frame_shift > 0, "frame_shift must be seconds, such as 0.01.")
    require(copies or not frame_shift, "a speed copy has other frames than its original, so frame_shift needs copies.")

    reads = (after,) if isinstance(after, str) else tuple(after) or ("cuts",)

    def declare(target: Any) -> Any:
        name, is_class = name_of(target), isinstance(target, type)
        function = inspect.getattr_static(target, "__call__") if is_class else target
        require(
            not is_class or inspect.isfunction(function), f"{target.__name__} needs a __call__(self, cut, samples)."
        )
        call = parameters_of(function, is_class)
        has_init = is_class and inspect.isfunction(target.__init__)
        init = parameters_of(target.__init__, is_method=True) if has_init else Parameters([], {}, ())
        called = f"{target.__name__}'s __call__" if is_class else name
        require(len(call.positional) in (1, 2), f"{called} must take the cut, maybe its samples, and then options.")
        require(not init.positional, f"{target.__name__}'s __init__ can take only options.")
        declared = EachCutStage.of(
            target,
            (attribute_options(target) if is_class else {}) | init.options | call.options,
            init.borrowed + call.borrowed,
            rate=rate,
            frame_shift=frame_shift,
            copies=copies,
            gigabytes=gigabytes,
            takes_samples=len(call.positional) == 2,
            reads_the_cut=_reads_more_than_audio(function, call.positional[0]),
        )
        declared.info, declared.code = StageInfo(name, None, reads[-1], summary_of(target)), Reference.to(target).code
        declared.reads, declared.sections = reads, (sections.MEASURES,)
        return mark(target, declared)

    return declare


def _reads_more_than_audio(function: Callable[..., Any], cut: str) -> bool:
    """If not, an edit of a transcript need not redo it."""
    if hasattr(function, "__wrapped__"):
        return True
    nodes = list(ast.walk(ast.parse(f"if True:\n{textwrap.indent(inspect.getsource(function), ' ')}")))
    harmless = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in OF_THE_AUDIO}
    return any(isinstance(node, ast.Name) and node.id == cut and node not in harmless for node in nodes)
