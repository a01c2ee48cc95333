"""Plots as shapes in a unit square, which the page's template draws."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from khumbu.counts import clock
from khumbu.cuts.profile import BINS_AN_OCTAVE, SHORTEST_SECONDS

_MOST_POINTS = 100


class Plot(NamedTuple):
    title: str
    y_labels: tuple[str, str]  # at the bottom and the top
    x_labels: list[tuple[float, str]]
    bars: Sequence[tuple[float, str]] = ()  # a height and what it stands for
    lines: Sequence[tuple[str, list[tuple[float, float]]]] = ()


def histogram(title: str, counts: list[int], used: range, edge: Callable[[int], str], ticks: Sequence[int]) -> Plot:
    bars = [(counts[n] / max(counts), f"{edge(n)} to {edge(n + 1)}: {counts[n]:,}") for n in used]
    return Plot(title, ("0", f"{max(counts):,}"), [((n - used.start) / len(used), edge(n)) for n in ticks], bars)


def between(title: str, counts: list[int], least: float, most: float) -> Plot:
    def edge(place: int) -> str:
        return f"{least + (most - least) * place / len(counts):.4g}"

    return histogram(title, counts, range(len(counts)), edge, range(0, len(counts) + 1, len(counts) // 4))


def profile_plots(profiles: dict[str, dict[str, Any]]) -> dict[str, list[Plot]]:
    """For each set. All sets share their horizontal axes."""
    filled = np.flatnonzero(np.sum([each["durations"] for each in profiles.values()], 0)) // BINS_AN_OCTAVE
    plots: dict[str, list[Plot]] = {}
    for name, profile in profiles.items():
        octaves = range(filled[0] * BINS_AN_OCTAVE, (filled[-1] + 1) * BINS_AN_OCTAVE)
        ticks = range(octaves.start, octaves.stop + 1, BINS_AN_OCTAVE * (1 + len(octaves) // 32))
        plots[name] = [histogram("Utterances by seconds", profile["durations"], octaves, _seconds_at, ticks)]
        if any(rates := profile["rates"]):
            plots[name].append(
                histogram("Utterances by characters a second", rates, range(len(rates)), str, range(0, len(rates), 10))
            )
        if speakers := profile["some_speakers"]:
            most, count = max(speakers[0][1], 0.1), profile["speakers"]
            bars = [(seconds / most, f"{speaker[:80]}: {clock(seconds)}") for speaker, seconds in speakers]
            plots[name].append(
                Plot(f"Audio by speaker, of {count:,}", ("0", clock(most)), [(0, "most"), (1, "least")], bars)
            )
    return plots


def _seconds_at(edge: int) -> str:
    return f"{float(f'{SHORTEST_SECONDS * 2 ** (edge / BINS_AN_OCTAVE):.4g}'):g}"


def curves(title: str, history: list[dict[str, Any]], names: dict[str, str]) -> Plot | None:
    """`names` has a label for each figure to draw. Losses that fall a long way get a logarithmic scale."""
    epochs = range(len(history) - 1, -1, -math.ceil(len(history) / _MOST_POINTS))[::-1]
    series = {
        label: [(n, y) for n in epochs if (y := history[n].get(name)) is not None] for name, label in names.items()
    }
    if not (values := [value for points in series.values() for _, value in points]):
        return None
    low, high, last = min(values), max(values), max(1, len(history) - 1)
    is_log = "loss" in title.lower() and 0 < 5 * low < high

    def height(value: float) -> float:
        return math.log(value / low, high / low) if is_log else (value - low) / ((high - low) or 1)

    lines = [(label, [(n / last, height(y)) for n, y in points]) for label, points in series.items() if points]
    x_labels = [(0.0, "epoch 1"), (1.0, str(len(history)))]
    return Plot(title + (", on a log scale" if is_log else ""), (f"{low:.3g}", f"{high:.3g}"), x_labels, lines=lines)
