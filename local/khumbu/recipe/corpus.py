"""`@corpus`: a reader of a corpus."""

from collections.abc import Callable
from typing import Any, TypeVar

from khumbu.code.reference import Reference
from khumbu.corpora.own import OwnCorpus
from khumbu.recipe.declaration import mark, parameters_of, require

T = TypeVar("T", bound=Callable[..., Any])


def corpus(function: T) -> T:
    """On a function that takes --corpus-dir and yields an `Utterance` for each. Its name is the corpus's."""
    name, parameters = function.__name__, parameters_of(function)
    require(len(parameters.positional) == 1, f"{name} must take the corpus's folder, and then options.")
    attributes = {"prefix": name, "function": function, "code": Reference.to(function).code}
    attributes |= {"declared": parameters.options, "takes": (*parameters.options, *parameters.borrowed)}
    return mark(function, type(name, (OwnCorpus,), attributes))
