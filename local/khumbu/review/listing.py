"""Filtering and sorting the index, with the conditions of --keep."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from khumbu.arrays import Array
from khumbu.cuts.conditions import Condition, parse_conditions
from khumbu.errors import UserError, did_you_mean
from khumbu.review.index import NUMBER

RANDOM = "random"
_ORDERS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
# With the first of these that the cuts have, those that are most likely wrong come first.
_SUSPECTS_FIRST = ("-audit", "confidence", "speaker_match", "-other_voice", "dnsmos")


def fields_in(cuts: pa.Table) -> list[str]:
    return sorted({name.removeprefix(NUMBER) for name in cuts.column_names if not name.startswith(" ")})


def usual_order(cuts: pa.Table) -> str:
    return next((name for name in _SUSPECTS_FIRST if NUMBER + name.lstrip("-") in cuts.column_names), "")


def matching(cuts: pa.Table, conditions: str, search: str) -> Array:
    mask = np.ones(len(cuts), bool)
    for condition in parse_conditions(conditions):
        if not (names := [name for name in (condition.field, NUMBER + condition.field) if name in cuts.column_names]):
            raise UserError(f"no cut has a field {condition.field}.{did_you_mean(condition.field, fields_in(cuts))}")
        holds = np.any([_as_mask(_holding(condition, cuts[name])) for name in names], 0)
        mask &= ~holds if condition.is_negative else holds
    if search:
        mask &= _as_mask(pc.match_substring(cuts["text"], search, ignore_case=True)) | _as_mask(
            pc.equal(cuts["id"], search)
        )
    return mask


def _as_mask(found: pa.ChunkedArray) -> Array:
    mask: Array = pc.fill_null(found, False).to_numpy()
    return mask


def _holding(condition: Condition, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whatever its sign's negation, which applies to cuts without the field too."""
    sign, is_text = {"!=": "=", "!~": "~"}.get(condition.sign, condition.sign), pa.types.is_string(column.type)
    if sign in _ORDERS and not is_text:
        return getattr(pc, _ORDERS[sign])(column, float(condition.values[0]))
    if is_text and sign == "~":
        return pa.chunked_array([np.any([_as_mask(pc.match_substring(column, each)) for each in condition.values], 0)])
    if is_text and sign == "=":
        return pc.is_in(column, pa.array(condition.values))
    test, values = condition._replace(sign=sign).test(), pc.unique(column).drop_null()
    return pc.is_in(column, values.filter(pa.array(map(test, values.to_pylist()), pa.bool_())))


def first_in_order(cuts: pa.Table, mask: Array, order: str, count: int) -> list[int]:
    """`order` is a field, with - in front for the highest first. Cuts without it come last."""
    field, rows = order.removeprefix("-"), np.flatnonzero(mask)
    names = (f" {RANDOM}",) if field == RANDOM else (NUMBER + field, field) if field else (" source",)
    if not (name := next((each for each in names if each in cuts.column_names), "")):
        raise UserError(f"no cut has a field {field}.")
    keys = pa.table({"key": cuts[name] if mask.all() else cuts[name].filter(mask), "row": rows})
    if keys["key"].null_count:
        keys = keys.add_column(0, "lacks", pc.is_null(keys["key"]))
        keys = keys.set_column(1, "key", pc.fill_null(keys["key"], "" if name == field else 0))
    by = [(each, "descending" if each == "key" and order != field else "ascending") for each in keys.column_names]
    found: list[int] = rows[pc.select_k_unstable(keys, count, by).to_numpy()].tolist() if len(rows) else []
    return found
