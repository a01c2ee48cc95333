"""The training loop, and the batches that it is given."""

import multiprocessing

import numpy as np
import pytest
import torch

from khumbu.errors import UserError
from khumbu.training import checkpoints, loop
from khumbu.training.batching import Batcher
from khumbu.training.folder import RunFolder
from khumbu.training.plan import Plan, Total
from khumbu.training.team import Team
from support.students import BINS, Experiment, model


class Killed(Exception):
    pass


def trainer(experiment, folder, advance=lambda seconds: None, **plan):
    folder.mkdir(exist_ok=True)
    # With so large an eps, an update is in proportion to the gradient, whose size Adam would otherwise hide.
    plan = Plan(**{"num_epochs": 1, "lr": 0.1, "eps": 1.0, "precision": "float32"} | plan)
    return loop.Trainer(experiment, plan, RunFolder(folder), Team([], under_torchrun=False), advance)


def trained(experiment, folder, **plan):
    trainer(experiment, folder, **plan).run()
    return checkpoints.load(folder / "last.pt")["model"]


@pytest.fixture
def forkserver():
    """Python's default from 3.14 on."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("forkserver", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_loader_processes_give_the_same_weights_whatever_starts_processes(tmp_path, monkeypatch, forkserver):
    alone = trained(Experiment([[30, 41], [52]]), tmp_path / "a")
    monkeypatch.setitem(loop._LOADING_PROCESSES, "cpu", 2)
    torch.testing.assert_close(trained(Experiment([[30, 41], [52]]), tmp_path / "b"), alone, atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize(
    "shape", ["offline narrow lstm", "offline wide gru", "online narrow lstm", "online narrow gru"]
)
@pytest.mark.parametrize(("dtype", "is_cast"), [(torch.bfloat16, False), (torch.float16, True)])
def test_cudnns_rnns_get_float16_only_where_there_is_a_scaler(shape, dtype, is_cast):
    seen = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function in (torch.lstm, torch.gru):
                seen.append(torch.is_autocast_enabled("cuda"))
            return function(*args, **kwargs or {})

    with torch.autocast("cuda", enabled=False), Watch():  # which puts the state back
        torch.set_autocast_enabled("cuda", True)
        torch.set_autocast_dtype("cuda", dtype)
        model(shape)(torch.randn(1, 30, BINS), torch.tensor([30]))
    assert set(seen) == {is_cast}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_an_lstm_runs_in_a_precision_that_the_processor_may_lack(dtype):
    features, student = torch.randn(1, 30, BINS), model("offline narrow lstm")
    with torch.autocast("cpu", dtype):
        mixed = student(features, torch.tensor([30])).log_probs
    torch.testing.assert_close(mixed, student(features, torch.tensor([30])).log_probs, atol=0.1, rtol=0)


def test_accumulated_batches_give_the_joined_batchs_update_and_a_leftover_counts(tmp_path):
    accumulated = trained(Experiment([[30, 41], [52, 35], [44]]), tmp_path / "a", accum_grad=2, grad_clip=3.0)
    joined = trained(Experiment([[30, 41, 52, 35], [44]]), tmp_path / "b", grad_clip=3.0)
    torch.testing.assert_close(accumulated, joined, atol=1e-6, rtol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(trained(Experiment([[30, 41, 52, 35]]), tmp_path / "c"), joined, atol=1e-3, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_run_killed_anywhere_ends_with_the_same_weights(tmp_path, monkeypatch, precision):
    def experiment():
        return Experiment([[30, 41], [52], [35, 44], [33], [60]], [[31]], dropout=0.3, frozen=False)

    def kill_at_the_fourth(seconds):
        if next(batches) == 3:
            raise Killed

    plan = {"num_epochs": 3, "accum_grad": 2, "lr_decay": 0.5, "warmup_steps": 4, "precision": precision}
    plan |= {"num_epochs": 5} if precision == "float16" else {}
    monkeypatch.setattr(torch.amp, "GradScaler", lambda *a, **k: torch.amp.grad_scaler.GradScaler(*a, 8.0, **k))
    unbroken = trained(experiment(), tmp_path / "a", **plan)
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    for _ in range(3):
        batches = iter(range(100))
        with pytest.raises(Killed):
            trainer(experiment(), tmp_path / "b", kill_at_the_fourth, **plan).run()
    torch.testing.assert_close(trained(experiment(), tmp_path / "b", **plan), unbroken, atol=0, rtol=0)


def test_validation_is_a_mean_over_the_utterances_that_have_a_loss(tmp_path):
    class Constant(torch.nn.Linear):
        def forward(self, batch):
            return {"loss": Total(2.0 * (batch["lengths"] > 10).sum(), int((batch["lengths"] > 10).sum()))}

    experiment = Experiment([], [[30, 40], [50, 8]])
    experiment.objective = Constant(1, 1)
    assert trainer(experiment, tmp_path).validate() == {"loss": 2.0}
    with pytest.raises(UserError, match="not finite for any"):
        trainer(Experiment([], [[8, 9], [10]]), tmp_path).validate()


def test_a_gradient_that_is_not_finite_never_reaches_the_weights(tmp_path):
    class Spoiled(Experiment):
        def load(self, lengths, seed):
            loaded = super().load(lengths, seed)
            loaded["features"] *= torch.nan if 33 in lengths else 1
            return loaded

    weights = trained(Spoiled([[30], [33], [40]], frozen=False), tmp_path / "a")
    assert all(each.isfinite().all() for each in weights.values())
    assert "33.3% of updates skipped" in (tmp_path / "a/train.log").read_text()
    with pytest.raises(UserError, match="no update of epoch 1"):
        trained(Spoiled([[33]]), tmp_path / "b")


def test_the_best_and_the_last_epochs_are_kept(tmp_path):
    trained(Experiment([[30, 41]], [[52]]), tmp_path, num_epochs=4, average_epochs=2, lr=3.0)
    losses = [epoch["valid_loss"] for epoch in checkpoints.load(tmp_path / "last.pt")["position"]["history"]]
    assert checkpoints.load(tmp_path / "best.pt")["epoch"] == 1 + np.argmin(losses)
    paths = sorted(tmp_path.glob("epoch-*"))
    assert [path.name for path in paths] == ["epoch-3.pt", "epoch-4.pt"] and list(tmp_path.glob("tensorboard/events*"))
    third, fourth = (checkpoints.load(path)["model"] for path in paths)
    torch.testing.assert_close(checkpoints.averaged(paths), {name: (third[name] + fourth[name]) / 2 for name in third})


def test_schedules():
    assert Plan(num_epochs=9, lr=1, lr_decay=0.5, warmup_steps=10).learning_rate(3, 5) == 0.125
    warmup = Plan(num_epochs=9, lr=1, lr_schedule="warmup", warmup_steps=10)
    assert [warmup.learning_rate(2, update) for update in (1, 10, 40)] == [0.1, 1, 0.5]


@pytest.mark.parametrize("limits", [(4, None), (None, 30.0)])
def test_each_utterance_is_in_one_batch_of_every_epoch(limits):
    for count in (1, 3, 200):
        seconds = np.random.default_rng(count).uniform(1, 12, count)
        batcher = Batcher(seconds, *limits)
        assert np.all(np.diff(seconds[np.concatenate(batcher.shortest_first())]) >= 0)
        for method in ("batch_shuffle", "instance_shuffle"):
            first, again, other = (batcher.shuffled(method, np.random.default_rng(seed)) for seed in (1, 1, 2))
            order = np.concatenate(first).tolist()
            assert sorted(order) == list(range(count)) and order == np.concatenate(again).tolist()
            assert count < 200 or order != np.concatenate(other).tolist()
            spread = np.mean([np.ptp(seconds[batch]) for batch in first])
            assert count < 200 or (spread < 1) == (method == "batch_shuffle")
            assert max(map(len, first)) <= (limits[0] or 30)


@pytest.mark.parametrize("is_coupled", [True, False])
def test_the_published_weight_decay_is_an_l2_penalty(tmp_path, is_coupled):
    """As AdamW's, PaddleSpeech's 1e-6 is below float32's precision."""
    plan = {"lr": 5e-4, "eps": 1e-8, "is_decay_coupled": is_coupled}
    plain, decayed = (
        trained(Experiment([[40, 44]] * 5), tmp_path / str(decay), weight_decay=decay, **plan) for decay in (0, 1e-6)
    )
    assert any((plain[name] != decayed[name]).any() for name in plain) == is_coupled
