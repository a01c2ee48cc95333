"""Stopping at a record whose text or set lies in a column that was not taken."""

import re
from collections.abc import Mapping

from khumbu.corpora.custom.columns import NO_COLUMN, Columns
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.set_names import is_plain_set_name, role_of
from khumbu.errors import UserError


class UnusedColumns:
    """Of one table, or one file of records."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._roles: dict[str, str | None] | None = None  # of unused columns whose first cell is like a set's name

    def check(self, columns: Columns, record: Mapping[str, str], source: str) -> None:
        self._require_text_is_read(columns, record, source)
        self._require_sets_are_read(columns, record, source)

    def _require_text_is_read(self, columns: Columns, record: Mapping[str, str], source: str) -> None:
        """Words under an unknown name are probably the text, and would be lost without a word."""
        for name, cell in (
            record.items()
            if not columns.keys() & {"text", "text_path"} and not self._reading.options.text_column
            else ()
        ):
            if name not in columns.values() and re.search(r"[^\W\d][.,!?]? [^\W\d]|[^\0-\x7f]{2}|[^\W\d][.!?]$", cell):
                raise UserError(
                    f"{source}: no column has a usual name for text, but {name!r} holds words. "
                    f"Give --text-column {name!r}, or --text-column {NO_COLUMN} for audio without text."
                )

    def _require_sets_are_read(self, columns: Columns, record: Mapping[str, str], source: str) -> None:
        """A sorted table may show its second set only after the rows that its columns were judged by."""
        if self._roles is None:
            is_settled = "set" in columns or self._reading.options.set_column
            unused = (name for name in record if name not in columns.values() and not is_settled)
            self._roles = {name: role_of(record[name]) for name in unused if is_plain_set_name(record[name])}
        for name, role in self._roles.items():
            if is_plain_set_name(cell := record.get(name, "")) and role_of(cell) != role:
                raise UserError(
                    f"{source}: the column {name!r} may hold each row's set, such as {cell!r}. "
                    f"Give --set-column {name!r}, or --set-column {NO_COLUMN}."
                )
