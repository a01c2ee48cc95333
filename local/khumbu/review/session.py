"""What the page shows and does: the index, with the corrections laid over it as their files now stand."""

import difflib
import io
import time
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import soundfile

from khumbu.arrays import Array, Floats
from khumbu.corrections.anchors import Memory
from khumbu.corrections.applying import renamed, renamings_in
from khumbu.corrections.resolving import estimate
from khumbu.corrections.table import CONFIRM, DROP, Correction, add_row, correction_files, corrections_in, remove_rows
from khumbu.digests import digest
from khumbu.engine.run import Run
from khumbu.errors import UserError
from khumbu.files import CORRECTIONS
from khumbu.manifests import as_written
from khumbu.report.media import picture
from khumbu.review import listing
from khumbu.review.excerpts import Excerpts
from khumbu.review.index import NUMBER, Index, played
from khumbu.table.held_out import origin_of
from khumbu.timed_text.spoken import bare_letters

_RATE = 16000
_PAGE, _SPEAKERS_SHOWN, _MOST_FRAMES = 100, 200, 1200


class Conflict(UserError):
    """The cut has been corrected elsewhere since the page showed it."""


class Change(msgspec.Struct, forbid_unknown_fields=True):
    """As the page sends it."""

    row: int | None = None
    seen: str = ""  # the cut's revision that was on the screen
    of_speaker: str = ""
    text: str = ""
    speaker: str = ""
    start: float | None = None
    end: float | None = None
    action: str = ""
    in_random_order: bool = False


class _Overlay(NamedTuple):
    rows: list[Correction]
    by_cut: dict[int, Correction]
    renamings: list[tuple[str, str]]


class Session:
    def __init__(self, run: Run) -> None:
        self._run, self._index = run, Index(run)
        self._cuts, self._overlay = self._index.cuts, _Overlay([], {}, [])
        self._excerpts, self._samples = Excerpts(), lru_cache(4)(self._decoded)

    def __len__(self) -> int:
        return len(self._cuts)

    def _corrections(self) -> _Overlay:
        rows = corrections_in(correction_files(self._run.settings, self._run.work.root))
        if rows == (overlay := self._overlay).rows:
            return overlay
        memory, sources, by_cut = Memory.of(self._run.work), self._index.sources, dict[int, Correction]()
        by_audio, by_id = dict[str, list[dict[str, Any]]](), dict[str, list[dict[str, Any]]]()
        for name, found, keys in (("audio", by_audio, map(memory.audio_of, rows)), ("id", by_id, (r.id for r in rows))):
            own = sources.filter(pc.is_in(sources[name], pa.array(set(keys), pa.string()))).select(
                ["id", "audio", " row"]
            )
            for each in own.drop_null().to_pylist():
                found.setdefault(each[name], []).append(each)
        for row in rows:
            if row.of_speaker and row.speaker:
                by_cut |= {
                    at: c._replace(speaker=row.speaker) for at, c in by_cut.items() if c.speaker == row.of_speaker
                }
            cuts = by_audio.get(known, []) if (known := memory.audio_of(row)) else by_id.get(row.id, [])
            for each in [each for each in cuts if each["id"] == row.id] or cuts:
                by_cut[each[" row"]] = row._replace(source="", audio=each["audio"]).after(by_cut.get(each[" row"]))
        self._overlay = overlay = _Overlay(rows, by_cut, renamings_in(rows))
        return overlay

    def _are_reviewed(self, overlay: _Overlay) -> Array:
        mask = np.zeros(len(self._cuts), bool)
        mask[list(overlay.by_cut)] = True
        return mask

    def overview(self) -> dict[str, Any]:
        overlay, applied = self._corrections(), Memory.of(self._run.work).rows
        new = [row for row in overlay.rows if row.id and row.key not in applied]
        moved = len({row.id for row in new if (row.start, row.end) != (None, None)})
        rerun = f"New changes: {len(new):,}. A rerun writes the manifests, tokens and exports again. "
        rerun += (
            f"It computes features and codes for the cuts with new borders: {moved:,}."
            if moved
            else "It computes no features or codes."
        )
        rerun += " It adapts the model again." if self._run.settings.adapt else ""
        return {
            "name": self._run.work.root.name,
            "cuts": len(self._cuts),
            "reviewed": len(overlay.by_cut),
            "fields": listing.fields_in(self._cuts),
            "order": listing.usual_order(self._cuts),
            "estimate": estimate(list(overlay.by_cut.values()), overlay.rows),
            "rerun": rerun if new else "A rerun applies any changes to speakers." if overlay.renamings else "",
        }

    def listed(self, conditions: str, search: str, order: str, offset: int, with_reviewed: bool) -> dict[str, Any]:
        overlay, mask = self._corrections(), listing.matching(self._cuts, conditions, search)
        mask &= with_reviewed | ~self._are_reviewed(overlay)
        rows = listing.first_in_order(self._cuts, mask, order, offset + _PAGE)[offset:]
        names = [name for name in (NUMBER + order.lstrip("-"),) if name in self._cuts.column_names]
        return {
            "total": int(mask.sum()),
            "cuts": [
                self._summary(at, overlay) | {"value": self._cuts[names[0]][at].as_py() if names else None}
                for at in rows
            ],
        }

    def _summary(self, row: int, overlay: _Overlay) -> dict[str, Any]:
        cut, own = self._index.cut(row), overlay.by_cut.get(row)
        said = as_written(cut.supervisions[0])
        original = (said.custom or {}).get("replaced_text") or said.text or ""
        speaker = (own and own.speaker) or renamed(said.speaker, overlay.renamings)
        state = "" if not own else {DROP: "dropped", CONFIRM: "confirmed"}.get(own.action, "corrected")
        return {
            "row": row,
            "id": cut.id,
            "text": (own and own.text) or original,
            "replaced": original if own and own.text not in ("", original) else "",
            "speaker": speaker or "",
            "state": "dropped" if speaker == "" and said.speaker else state,
            "revision": digest(own),
        }

    def cut(self, row: int) -> dict[str, Any]:
        overlay, cut, place = self._corrections(), self._index.cut(row), self._index.place_of(row)
        own, origin, found = overlay.by_cut.get(row, Correction("")), origin_of(cut), self._summary(row, overlay)
        stated = self._cuts.slice(row, 1).to_pylist()[0]
        heard, shift = stated.get("heard") or "", origin.start - cut.start - cut.supervisions[0].start
        words = (cut.supervisions[0].alignment or {}).get("word", ())
        hidden = "id", "text", "heard", "speaker", "start"
        return found | {
            "start": origin.start if own.start is None else own.start,
            "end": origin.start + origin.duration if own.end is None else own.end,
            "window": self._window(row),
            "picture": picture(_spectrogram(self._samples(row))),
            "words": [(word, at + shift, at + shift + length) for word, at, length, _ in words],
            "heard": _differences(found["text"], heard) if heard else [],
            "before": self._neighbour(place, -1, overlay),
            "after": self._neighbour(place, 1, overlay),
            "fields": {
                name: value
                for key, value in stated.items()
                if value is not None and not key.startswith(" ") and (name := key.removeprefix(NUMBER)) not in hidden
            },
        }

    def _neighbour(self, place: int, step: int, overlay: _Overlay) -> str:
        index = self._index
        if not 0 <= place + step < len(index.sources) or (row := index.sources[" row"][place + step].as_py()) is None:
            return ""
        is_beside = index.source(place + step).recording.id == index.source(place).recording.id
        return str(self._summary(row, overlay)["text"]) if is_beside else ""

    def _window(self, row: int) -> tuple[float, float]:
        source = self._index.source(self._index.place_of(row))
        return played(source.start, source.end, source.recording)

    def _decoded(self, row: int) -> Floats:
        """From the corpus's own recording, whatever a step has made of it."""
        source = self._index.source(self._index.place_of(row))
        return self._excerpts.samples(source.recording.sources[0].source, *self._window(row), _RATE, source.excerpt)

    def audio(self, row: int) -> bytes:
        soundfile.write(encoded := io.BytesIO(), self._samples(row).clip(-1, 1), _RATE, format="WAV")
        return encoded.getvalue()

    def speakers(self, search: str) -> dict[str, Any]:
        if "speaker" not in self._cuts.column_names:
            return {"total": 0, "speakers": []}
        overlay, columns = self._corrections(), {name: self._cuts[name] for name in ("speaker", f"{NUMBER}duration")}
        table = pa.table(columns | {"row": np.arange(len(self._cuts))}).drop_null()
        groups = table.group_by("speaker").aggregate(
            [(f"{NUMBER}duration", "sum"), ("row", "count"), ("row", "min"), ("row", "max")]
        )
        seconds, found = Counter[str](), dict[str, dict[str, Any]]()
        for each in groups.to_pylist():
            if (name := renamed(each["speaker"], overlay.renamings)) and search.casefold() in name.casefold():
                seconds[name] += each[f"{NUMBER}duration_sum"]
                own = found.setdefault(name, {"name": name, "cuts": 0, "rows": []})
                own["cuts"] += each["row_count"]
                own["rows"] += dict.fromkeys((each["row_min"], each["row_max"]))
        return {
            "total": len(found),
            "speakers": [found[n] | {"seconds": s} for n, s in seconds.most_common(_SPEAKERS_SHOWN)],
        }

    def change(self, change: Change) -> str:
        """Gives the new row's key, by which it can be undone."""

        def cells() -> dict[str, str]:
            given = {name: getattr(change, name) for name in ("of_speaker", "text", "speaker", "action")}
            given |= {name: f"{at:.3f}" for name in ("start", "end") if (at := getattr(change, name)) is not None}
            if change.row is not None:
                overlay, source = self._corrections(), self._index.source(self._index.place_of(change.row))
                if (now := self._summary(change.row, overlay))["revision"] != change.seen:
                    raise Conflict(
                        "this cut has been changed elsewhere. It is shown as it is now; yours was not saved."
                    )
                given |= {"id": source.id, "audio": source.audio} | (
                    {"text": now["text"]} if change.action == CONFIRM else {}
                )
                given |= {"sample": self._reach(overlay, change.row)} if change.in_random_order else {}
            return {name: cell for name, cell in given.items() if cell} | {"when": time.strftime("%Y-%m-%d %H:%M:%S")}

        return add_row(self._run.work, cells).key

    def _reach(self, overlay: _Overlay, row: int) -> str:
        """How far the random order is reviewed without a gap, with this cut. Skipping one would bias the estimate."""
        places, are_reviewed = self._cuts[" random"].to_numpy(), self._are_reviewed(overlay)
        are_reviewed[row] = True
        return f"{max(0.0, places[~are_reviewed].min(initial=1) - 1e-10):.10f}"

    def undo(self, key: str) -> None:
        if not remove_rows(self._run.work, CORRECTIONS(self._run.work), lambda row: row.key == key, only_last=True):
            raise Conflict("that change is no longer in corrections.tsv.")


def _spectrogram(samples: Floats) -> Floats:
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 160), 320)[
        :: max(80, len(samples) // _MOST_FRAMES)
    ]
    levels: Floats = np.log(np.abs(np.fft.rfft(frames * np.hanning(320))) + 1e-3).astype(np.float32)
    return levels


def _differences(text: str, heard: str) -> list[tuple[str, str]]:
    """Runs of the text's words, each with what was heard in their place, in the text's case."""
    words, others = text.split(), (heard if text.isupper() else heard.lower()).split()
    matcher = difflib.SequenceMatcher(None, [*map(bare_letters, words)], [*map(bare_letters, others)], autojunk=False)
    return [
        (" ".join(words[a:b]), " ".join(words[a:b] if kind == "equal" else others[c:d]))
        for kind, a, b, c, d in matcher.get_opcodes()
    ]
