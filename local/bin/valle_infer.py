#!/usr/bin/env python3
"""Run icefall's VALL-E infer.py, unchanged, with the tokenizer that made a work directory's tokens.

    python ~/khumbu/local/bin/valle_infer.py WORK_DIR valle/infer.py --checkpoint ... --text ...

Start it with icefall's Python, which may be as old as 3.8 and need not have khumbu.
"""

import importlib
import json
import runpy
import subprocess
import sys
from pathlib import Path

_LOCAL = Path(__file__).resolve().parents[1]
_IN_KHUMBU = """
import json, sys, warnings
import khumbu
from khumbu.errors import UserError
warnings.filterwarnings("error", "the symbol table")
try:
    print(json.dumps(khumbu.tokenize_prompt(sys.stdin.read(), sys.argv[1], sys.argv[2] or None)))
except (UserError, UserWarning) as error:
    sys.exit(f"khumbu: {error}")
"""


def tokens_of(text: str, work_dir: Path, language: str) -> "list[str]":
    """A folder of `khumbu init` has its own path.sh, which names khumbu's Python."""
    path_sh = next(path for path in (work_dir / "path.sh", _LOCAL.parent / "path.sh") if path.is_file())
    command = '. "$1" && PYTHONPATH=$2 exec "$KHUMBU_PYTHON" -P -c "${@:3}"'
    words = ["bash", "-c", command, "bash", str(path_sh), str(_LOCAL), _IN_KHUMBU, str(work_dir), language]
    result = subprocess.run(words, input=text.encode(), stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit(result.returncode)
    return list(json.loads(result.stdout))


def main() -> None:
    words, language = sys.argv[1:], ""
    if words[:1] == ["--language"] and len(words) > 1:
        words, language = words[2:], words[1]
    if len(words) < 2 or not Path(words[1]).is_file():
        sys.exit(f"{__doc__}Where the corpus has several languages, give --language first.")
    work_dir, script = Path(words[0]).expanduser().resolve(), Path(words[1]).resolve()
    sys.argv, sys.path[0] = words[1:], str(script.parent)
    theirs = vars(importlib.import_module("compute_neural_codec_and_prepare_text_tokens"))
    theirs["TextTokenizer"] = lambda **options: None
    theirs["tokenize_text"] = lambda tokenizer, text: tokens_of(text, work_dir, language)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
