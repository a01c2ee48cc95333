"""local/check_hubert_data.py."""

from collections.abc import Mapping
from typing import Any

from khumbu.engine.counts import hours
from khumbu.errors import UserError
from khumbu.export.hubert.checking import Check
from khumbu.export.hubert.description import SEQUENCE
from khumbu.paths import HubertDir
from khumbu.settings import values


def check_hubert_data(command_line: Mapping[str, Any], folders: list[str]) -> None:
    faults: list[str] = []
    for folder in map(values.path, folders):
        label_dir = HubertDir(command_line.get("label_dir") or folder)
        check = Check(HubertDir(folder), label_dir, command_line.get("labels", ()), command_line.get("label_rate"))
        for split, seconds in check.seconds.items():
            print(f"{split}: {len(seconds):,} rows, {hours(seconds.sum())}")
        for name, labels in check.label_sets.items():
            print(f"{name}: {'sequences' if labels.rate == SEQUENCE else f'{labels.rate:g} a second'}")
        note = "; fairseq needs one rate, and stage 14 resamples" if len(check.sample_rates) > 1 else ""
        print(f"audio: {', '.join(map(str, sorted(check.sample_rates))) or 'no'} Hz{note}", *check.faults, sep="\n")
        faults += check.faults
    if faults:
        raise UserError(f"fairseq would fail on these files, or misread them. The first fault is {faults[0]}")
    print("check_hubert_data: all is sound")
