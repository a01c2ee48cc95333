#!/usr/bin/env python3
"""How the page of local/review.py grows with the corpus, and how soon a cut from a file's ninth hour starts.

    tests/benchmarks/reviewing.py FOLDER [--cuts 100000 1000000] [--only-prepare]

The cuts are generated rows of a table, which stages 0 to 3 prepare in FOLDER. It fails if the largest corpus takes over
a second and over 3 times as long as the smallest, if the server takes 500 MB, or if the ninth hour comes 50 ms later.
"""

import argparse
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "local"))

from playwright.sync_api import expect

from support import corpora
from support.driving import ROOT
from support.reviewing import retype, served, tabs

HOUR, A_FILE, FORMATS = (
    3600,
    500,
    {"flac": [], "opus": ["-af", "asetpts=N/SR/TB", "-compression_level", "0"], "mp3": ["-c", "copy"]},
)


def many_cuts(folder, count):
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(1, 8))) for _ in range(20000)]
    for file in range(count // A_FILE):
        corpora.write_audio(folder / f"r{file}.wav", corpora.noise(16000 * 15, file))
        for at in range(A_FILE):
            yield f"r{file}.wav", at * 0.03, at * 0.03 + 0.03, f"s{file // 2}", draw.choices(words, k=12), draw.random()


def long_files(folder):
    """Ten minutes of noise over and over."""
    for seed, (ending, options) in enumerate(FORMATS.items()):
        part = corpora.write_audio(folder.parent / "part.mp3", corpora.noise(16000 * 600, seed, 0.01))
        copies = ["-stream_loop", "53", "-i", part, *options]
        subprocess.check_call(["ffmpeg", "-v", "error", "-y", *copies, folder / (name := f"{ending}.{ending}")])
        for start in (first + 60 * n for first in (600, 8.5 * HOUR) for n in range(5)):
            yield name, start, start + 8, f"{ending}_{int(start // HOUR) + 1}", ["words"], 0


def prepared(folder, rows):
    if not (table := folder / "corpus/table.tsv").exists():
        table.parent.mkdir(parents=True, exist_ok=True)
        lines = (f"{path}\t{a:.2f}\t{b:.2f}\t{who}\t{' '.join(text)}\t{n:.4f}\n" for path, a, b, who, text, n in rows)
        table.write_text("path\tstart\tend\tspeaker\ttext\trating\n" + "".join(lines))
    options = "--recipe", "custom", "--corpus-dir", table.parent, "--dev-fraction", "0", "--stop-stage", "3"
    if not list(folder.glob("work/data/cuts/*.gz")):
        subprocess.check_call([ROOT / "run.sh", "--work-dir", folder / "work", *options, "--report", "false"])
    (folder / "work/corrections.tsv").unlink(missing_ok=True)
    return folder / "work"


def seconds_of(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started


def measured(work):
    started = time.monotonic()
    with served(work) as server:
        print(f"the server starts in {time.monotonic() - started:.1f} s", flush=True)
        with tabs(server) as (page,):

            def reopen():
                page.reload()
                page.wait_for_selector("#cut:not([hidden])")

            def enter(field, words):
                page.evaluate("document.getElementById('total').textContent = ''")
                page.fill(field, words)
                page.keyboard.press("Enter")
                page.wait_for_function("() => total.textContent && !document.getElementById('cut').hidden")

            def sort(order):
                page.evaluate("document.getElementById('total').textContent = ''")
                page.select_option("#order", order)
                page.wait_for_function("() => total.textContent && !document.getElementById('cut').hidden")

            actions = {
                "open": lambda _: reopen(),
                "sort": lambda n: sort(("-rating", "rating", "random")[n]),
                "filter": lambda n: enter("#where", f"rating>0.{n + 1} speaker!=s1"),
                "search": lambda n: enter("#search", ("eta", "ion", "shr")[n]),
                "correct": lambda n: retype(page, f"text {n}"),
            }
            found = {
                name: statistics.median(seconds_of(lambda n=n, act=act: act(n)) for n in range(3))
                for name, act in actions.items()
            }
            page.keyboard.press("v")
            expect(page.locator("#total")).to_contain_text("speakers")
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    return found, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def ninth_hour(work):
    found = []
    with served(work) as server:
        server.ask("cuts/0/audio")  # the first request imports what decodes
        for speaker in (f"{ending}_{hour}" for ending in FORMATS for hour in (1, 9)):
            rows = [cut["row"] for cut in server.ask(f"cuts?where=speaker={speaker}")[1]["cuts"]]
            times = [seconds_of(lambda row=row: server.ask(f"cuts/{row}/audio")) for row in rows]
            found.append((median := statistics.median(times), times[0]))
            print(f"{speaker.replace('_', ', hour ')}: {1000 * median:.0f} ms, the first {1000 * times[0]:.0f}")
    return all(max(late) < max(early) + 0.05 for early, late in zip(found[::2], found[1::2], strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cuts", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--only-prepare", action="store_true")
    given = parser.parse_args()
    works = [prepared(given.folder / f"{n}", many_cuts(given.folder / f"{n}/corpus", n)) for n in given.cuts]
    long = prepared(given.folder / "long", long_files(given.folder / "long/corpus"))
    if not given.only_prepare:
        holds = ninth_hour(long)
        results = [measured(work) for work in works]
        for count, (times, megabytes) in zip(given.cuts, results, strict=True):
            print(f"{count:,} cuts: {megabytes:.0f} MB;", ", ".join(f"{name} {s:.2f} s" for name, s in times.items()))
        (small, _), (large, megabytes) = results[0], results[-1]
        sys.exit(not holds or megabytes >= 500 or any(large[name] > max(1, 3 * small[name]) for name in large))
