"""What the audit finds of one utterance by itself."""

import msgspec

SUSPECT_SCORE = 6.0  # docs/audit.md has how it was set


class Finding(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    score: float | None = None
    heard: str = ""
    flags: list[str] = []
    fault: str | None = None
