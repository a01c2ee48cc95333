#!/usr/bin/env python3
"""Check a folder of fairseq's tsv, label and dictionary files, whoever made it.

It holds each row against its audio, durations against labels, labels against their dictionary, and text against
.npy files. The exit code is 1 if there is any fault.
"""

from collections.abc import Mapping
from typing import Any

from khumbu.cli.main import run_tool
from khumbu.counts import hours
from khumbu.errors import UserError
from khumbu.hubert_data.folder import SEQUENCE, HubertDir
from khumbu.recipe.decorators import tool
from khumbu.settings import values


@tool("label_dir", "labels", "label_rate", arguments="FOLDER")
def check_hubert_data(command_line: Mapping[str, Any], folders: list[str]) -> None:
    from khumbu.hubert_data.checking import Check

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


if __name__ == "__main__":
    run_tool(check_hubert_data)
