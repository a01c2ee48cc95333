"""Before any training: checking a folder from elsewhere, and counting what the length filters leave."""

import math

import numpy as np

from khumbu.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.hubert_data.checking import Check
from khumbu.hubert_data.folder import Description, HubertDir
from khumbu.pretrain.dataset import Rows
from khumbu.pretrain.options import DataOptions


def check_folder(job: Job) -> None:
    data, label_dir = (HubertDir(job.path(name)) for name in ("data", "label_dir"))
    check = Check(data, label_dir, tuple(job.settings["labels"]), job.settings["label_rate"])
    if check.faults:
        raise UserError("\n  ".join([f"{label_dir.root} would be misread:", *check.faults]))
    rate = check.sample_rates.pop() if len(check.sample_rates) == 1 else None
    job.facts |= {
        "description": Description(sample_rate=rate, labels=check.label_sets),
        "contents": check.contents.hex(),
    }


def count_rows(job: Job) -> None:
    options, job.counts = job.param("options", DataOptions), Counts()
    splits, rate, epoch_samples = options.training_splits, options.sample_rate, 0.0
    has_valid = HubertDir(job.work.root / options.data).table("valid").exists()
    for split in dict.fromkeys([*splits, *(["valid"] if has_valid else [])]):
        rows = Rows(options, split)
        if not len(rows.kept):
            raise UserError(
                f"no row of {rows.table.path} is within --min-sample-size {options.min_sample_size or 0} and "
                f"--max-keep-size {options.max_keep_size or 'none'}; "
                f"they have {rows.sizes.min()} to {rows.sizes.max()} samples."
            )
        taken, kept, dropped = (
            Amount(len(sizes), int(sizes.sum()) / rate)
            for sizes in (rows.sizes, rows.sizes[rows.kept], rows.sizes[rows.too_short | rows.too_long])
        )
        reasons = {"under --min-sample-size": rows.too_short, "over --max-keep-size": rows.too_long}
        notes = {f"dropped: {why}": int(which.sum()) for why, which in reasons.items() if which.any()}
        job.counts += Counts(taken=taken, kept=kept, dropped=dropped, notes=notes)
        if split in splits:
            crop = math.inf if options.fine_tuning else options.crop_at(1) or math.inf
            epoch_samples += np.minimum(rows.sizes[rows.kept], crop).sum() / len(splits)
    job.facts["epoch_seconds"] = float(epoch_samples / rate)
