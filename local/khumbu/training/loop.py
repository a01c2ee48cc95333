"""The training loop. A batch's randomness comes from its place in the run, so a resumed run repeats an unbroken one."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import msgspec
import torch
from torch.utils.data import DataLoader

from khumbu.counts import clock
from khumbu.digests import rank
from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.training import checkpoints
from khumbu.training.folder import RunFolder
from khumbu.training.plan import Batch, Experiment, Plan, Total
from khumbu.training.team import Team

SAVE_EVERY_SECONDS = 300.0
_UPDATES_A_POINT = 10  # of the curves
_LOADING_PROCESSES = {"cuda": 4, "cpu": 0}


class Averages(msgspec.Struct):
    totals: dict[str, tuple[float, float]] = {}

    def add(self, more: "dict[str, Total] | dict[str, tuple[float, float]]") -> None:
        for name, (amount, count) in more.items():
            before = self.totals.get(name, (0.0, 0.0))
            self.totals[name] = before[0] + float(torch.as_tensor(amount).detach()), before[1] + count

    @property
    def means(self) -> dict[str, float]:
        return {name: amount / count for name, (amount, count) in self.totals.items() if count}


class Position(msgspec.Struct):
    """How far a run has come."""

    history: list[dict[str, float]] = []  # the figures of each finished epoch
    updates: int = 0
    batches: int = 0  # of the epoch in hand
    so_far: Averages = msgspec.field(default_factory=Averages)  # over those
    data: str = ""


class Trainer:
    def __init__(
        self, experiment: Experiment, plan: Plan, folder: RunFolder, team: Team, advance: Callable[[float], None]
    ) -> None:
        self._experiment, self._plan, self._folder, self._team, self._advance = experiment, plan, folder, team, advance
        self._objective = experiment.objective.to(team.device)
        self._parameters = [each for each in self._objective.parameters() if each.requires_grad]
        self._optimizer = (torch.optim.Adam if plan.is_decay_coupled else torch.optim.AdamW)(
            self._parameters, plan.lr, plan.betas, plan.eps, plan.weight_decay, fused=True
        )
        self._precision = _precision(plan.precision, team.device)
        self._scaler = torch.amp.GradScaler(team.device.type, enabled=self._precision == "float16")
        self._at = self._resume() if folder.checkpoint("last").exists() else Position()
        self._last_saved = time.monotonic()
        self._curves: Any = None

    def run(self) -> None:
        at = self._at
        if at.data != self._experiment.identity:
            at.data, at.batches, at.so_far = self._experiment.identity, 0, Averages()
        if self._team.leads and len(at.history) < self._plan.num_epochs:
            from torch.utils.tensorboard import SummaryWriter

            self._curves = SummaryWriter(self._folder.curves, purge_step=at.updates + 1)
            size = sum(each.numel() for each in self._parameters)
            where = f"{self._team.size} x {self._team.device.type} in {self._precision}"
            resuming = f", going on from update {at.updates:,}" if at.updates else ""
            self._say(f"{size:,} parameters, on {where}{resuming}")
        try:
            while (epoch := len(at.history) + 1) <= self._plan.num_epochs and (at.batches or self._may_update):
                started = time.monotonic()
                self._train_epoch(epoch)
                self._finish_epoch(epoch, started)
        finally:
            if self._curves:
                self._curves.close()

    @property
    def _may_update(self) -> bool:
        at, plan = self._at, self._plan
        in_vain = len(at.history) - plan.best_epoch(at.history)
        return at.updates < (plan.max_updates or math.inf) and in_vain < (plan.patience or math.inf)

    def _train_epoch(self, epoch: int) -> None:
        at, team = self._at, self._team
        batches, group = self._experiment.training_batches(epoch), team.size * self._plan.accum_grad
        own = range(at.batches + team.rank, len(batches), team.size)
        seeds = [rank(f"{epoch} {place}", self._plan.seed) >> 32 for place in own]
        loaded = zip(seeds, self._loaded([batches[place] for place in own], seeds), strict=True)
        self._objective.train()
        while at.batches < len(batches) and self._may_update:
            end, figures = min(len(batches), at.batches + group), Averages()
            for _ in range(at.batches + team.rank, end, team.size):
                seed, batch = next(loaded)
                torch.manual_seed(seed)
                totals = self._evaluate(batch)
                if totals["loss"].size:
                    self._scaler.scale(totals["loss"].sum).backward()
                figures.add(totals)
                self._advance(batch["seconds"] * team.size)
            self._update(epoch, figures)
            at.batches = end
            if time.monotonic() - self._last_saved > SAVE_EVERY_SECONDS:
                self._save_last()

    def _update(self, epoch: int, figures: Averages) -> None:
        """Gradients are sums until here, so accumulated batches and other processes' count as one batch would."""
        at, plan = self._at, self._plan
        for parameter in self._parameters:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        gradients = [each.grad for each in self._parameters if each.grad is not None]
        count = torch.tensor(float(figures.totals.get("loss", (0, 0))[1]), device=self._team.device)
        self._team.add_up([*gradients, count])
        at.updates += 1
        if count:
            torch._foreach_div_(gradients, count)
            self._scaler.scale(count)  # a process without a batch has not yet set the scaler up
            self._scaler.unscale_(self._optimizer)
            norm = torch.nn.utils.clip_grad_norm_(self._parameters, plan.grad_clip or math.inf)
            self._optimizer.param_groups[0]["lr"] = rate = plan.learning_rate(epoch, at.updates)
            if is_finite := bool(norm.isfinite()):
                self._scaler.step(self._optimizer)
                at.so_far.add(figures.totals)
            self._scaler.update()
            at.so_far.add({"skipped": (float(not is_finite), 1.0)})
            if at.updates % _UPDATES_A_POINT == 1:
                self._plot("train", figures.means | {"learning_rate": rate, "gradient_norm": float(norm)})
        self._optimizer.zero_grad()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Empty without validation data."""
        team, figures, batches = self._team, Averages(), self._experiment.validation_batches()
        self._objective.eval()
        own = batches[team.rank :: team.size]
        for batch in self._loaded(own, [None] * len(own)):
            figures.add(self._evaluate(batch))
        together = Averages()
        for totals in team.gather(figures.totals):
            together.add(totals)
        if len(batches) and not math.isfinite(together.means.get("loss", math.nan)):
            raise UserError(
                f"the validation loss is not finite for any utterance. "
                f"Try a lower {self._plan.flags}lr, or other dev sets."
            )
        return together.means

    def _finish_epoch(self, epoch: int, started: float) -> None:
        at, folder = self._at, self._folder
        trained = at.so_far.means
        if (skipped := trained.pop("skipped", 1.0)) == 1:
            raise UserError(
                f"no update of epoch {epoch} had a finite gradient. "
                f"Try a lower {self._plan.flags}lr, or --precision float32."
            )
        self._team.follow_leader(self._objective.buffers())
        figures = {"train": trained, "valid": self.validate()}
        at.history.append({f"{part}_{name}": mean for part, means in figures.items() for name, mean in means.items()})
        at.batches, at.so_far = 0, Averages()
        if not self._team.leads:
            return
        self._plot("valid", figures["valid"])
        checkpoints.save(folder.epoch(epoch), model=self._objective.state_dict(), epoch=epoch)
        if self._plan.best_epoch(at.history) == epoch:
            checkpoints.save(folder.checkpoint("best"), model=self._objective.state_dict(), epoch=epoch)
        self._save_last()
        for old in folder.epochs():
            if old <= epoch - self._plan.average_epochs:
                folder.epoch(old).unlink()
        told = "; ".join(f"{part} {_listed(means)}" for part, means in figures.items() if means)
        note = f"; {skipped:.1%} of updates skipped as not finite" if skipped else ""
        most = self._plan.max_updates
        reach = f", update {at.updates:,} of {most:,}" if most else f" of {self._plan.num_epochs}"
        self._say(f"epoch {epoch}{reach}: {told}{note}; {clock(time.monotonic() - started)}")

    def _evaluate(self, batch: Batch) -> dict[str, Total]:
        device = self._team.device
        batch = {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}
        with self._mixed_precision():
            totals: dict[str, Total] = self._objective(batch)
        return totals

    def _mixed_precision(self) -> AbstractContextManager[Any]:
        mixed = self._precision != "float32"
        return torch.autocast(self._team.device.type, getattr(torch, self._precision) if mixed else None, mixed)

    def _loaded(self, batches: Sequence[Any], seeds: Sequence[int | None]) -> Iterator[Batch]:
        workers = _LOADING_PROCESSES[self._team.device.type]
        requests: Any = list(zip(batches, seeds, strict=True))
        # Any other way of starting them would pickle the trainer, with its model and its open files.
        start = "fork" if workers else None
        pinned = self._team.device.type == "cuda"
        return iter(
            DataLoader(
                requests,
                None,
                num_workers=workers,
                collate_fn=self._load,
                pin_memory=pinned,
                multiprocessing_context=start,
            )
        )

    def _load(self, request: Any) -> Batch:
        return self._experiment.load(*request)

    def _resume(self) -> Position:
        saved = checkpoints.load(self._folder.checkpoint("last"))
        self._objective.load_state_dict(saved["model"])
        self._optimizer.load_state_dict(saved["optimizer"])
        if saved["scaler"]:
            self._scaler.load_state_dict(saved["scaler"])
        return msgspec.convert(saved["position"], Position)

    def _save_last(self) -> None:
        self._last_saved = time.monotonic()
        if self._team.leads:
            checkpoints.save(
                self._folder.checkpoint("last"),
                model=self._objective.state_dict(),
                optimizer=self._optimizer.state_dict(),
                scaler=self._scaler.state_dict(),
                position=msgspec.to_builtins(self._at),
            )

    def _plot(self, part: str, values: dict[str, float]) -> None:
        for name, value in values.items() if self._curves else ():
            self._curves.add_scalar(f"{part}/{name}", value, self._at.updates)

    def _say(self, line: str) -> None:
        with self._folder.log.open("a", encoding="utf-8") as log:
            log.write(f"{line}\n")


def _precision(wanted: str, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    if Device(str(device)).has_bfloat16:
        return "bfloat16"
    return "float16" if device.type == "cuda" else "float32"


def _listed(means: dict[str, float]) -> str:
    return ", ".join(f"{name} {mean:.4g}" for name, mean in means.items())
