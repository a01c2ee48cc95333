"""Holding a set's cuts to some conditions."""

from collections.abc import Iterable

from khumbu.cuts.conditions import Condition, fields_of, getter
from khumbu.errors import UserError, did_you_mean
from khumbu.manifests import Cut


class Sieve:
    def __init__(self, conditions: Iterable[Condition]) -> None:
        self._tests = [(each, getter(each.field), each.test(), f"not {each}") for each in conditions]
        self._unmet, self._known = {each.field for each, *_ in self._tests}, set[str]()

    def __bool__(self) -> bool:
        return bool(self._tests)

    def why_not(self, cut: Cut) -> str | None:
        """The first condition that it fails. One without the field passes only != and !~."""
        if self._unmet:
            self._known |= fields_of(cut)
            self._unmet -= self._known
        for condition, get, holds, why in self._tests:
            if (value := get(cut)) is None:
                if not condition.is_negative:
                    return f"no {condition.field}, for {condition}"
            elif not holds(value):
                return why
        return None

    def require_fields(self, set_name: str, others: Iterable[str] = ()) -> None:
        """Once all cuts have been seen. `others` could be had."""
        for field in sorted(self._unmet) if self._known else ():
            hint = did_you_mean(field, {*self._known, *others} - {field})
            raise UserError(f"--keep: no cut of {set_name} has a field {field}.{hint}")
