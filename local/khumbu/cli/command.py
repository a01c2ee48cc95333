"""The `khumbu` command of an installed package: `init`, and the scripts of local/ by their names."""

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from khumbu import places
from khumbu.errors import UserError, did_you_mean, explain_os_error
from khumbu.settings import values
from khumbu.version import __version__

_RUN_SH = """\
#!/usr/bin/env bash
# The recipe of conf.yaml, with this folder as its work directory. ./run.sh --help lists the stages and options.
set -euo pipefail
. "$(dirname "${BASH_SOURCE[0]}")/path.sh"
exec bash "$KHUMBU_ROOT/run.sh" "$@"
"""
_PATH_SH = """\
# The environment that khumbu is installed in. Safe to source from any directory, on grid nodes too.
# Anything else that jobs need, such as `module load`, goes here.
export KHUMBU_PYTHON={python}
KHUMBU_SITE=$(CDPATH='' cd -- "$(dirname -- "${{BASH_SOURCE[0]:-$0}}")" && pwd -P)
export KHUMBU_SITE
. {checkout}/path.sh
"""


def main() -> NoReturn:
    name, *arguments = sys.argv[1:] or ["--help"]
    scripts = sorted(path.stem for path in places.SCRIPTS.glob("*.py") if path.stem != "plan_run")
    try:
        if name == "init":
            _init(arguments)
        elif name in ("-h", "--help"):
            print(_help(scripts))
        elif name == "--version":
            print(f"khumbu {__version__}")
        else:
            _start(name.replace("-", "_").removesuffix(".py"), scripts, arguments)
    except (UserError, OSError) as error:
        sys.exit(f"khumbu: {explain_os_error(error) if isinstance(error, OSError) else error}")
    sys.exit(0)


def _help(scripts: list[str]) -> str:
    return "\n".join(
        [
            "Usage: khumbu init DIR --recipe NAME    lay out a recipe directory, with its own run.sh",
            "       khumbu run [options]             the stages, as run.sh",
            "       khumbu SCRIPT [options]          one step or tool; --help says what it does",
            "",
            "In a recipe directory, the last two work on that; elsewhere they need --work-dir.",
            "",
            f"Recipes: {', '.join(places.recipe_names())}",
            "Scripts:",
            *(f"  {script}" for script in scripts),
        ]
    )


def _init(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "khumbu init", description="Lay out a recipe directory that uses this environment."
    )
    parser.add_argument("folder", type=values.path, metavar="DIR")
    parser.add_argument("--recipe", default="demo", help=f"one of {', '.join(places.recipe_names())} [demo]")
    given = parser.parse_args(arguments)
    from khumbu.recipe.configuring import recipe_folder

    source = recipe_folder(values.name(given.recipe))
    conf = (source / places.CONF).read_text(encoding="utf-8")
    texts = {
        "run.sh": _RUN_SH,
        "path.sh": _PATH_SH.format(python=shlex.quote(sys.executable), checkout=shlex.quote(str(places.ROOT))),
        "cmd.sh": (places.ROOT / "cmd.sh").read_text(encoding="utf-8"),
        "conf.yaml": f"recipe: {given.recipe}\n\n{conf}",
    }
    texts |= {f"local/{path.name}": path.read_text(encoding="utf-8") for path in source.glob("local/[!.]*.py")}
    for name in texts:
        if os.path.lexists(given.folder / name):
            raise UserError(f"{given.folder / name} exists, and nothing was written. Name a new folder.")
    (given.folder / "local").mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (given.folder / name).write_bytes(os.fsencode(text))
    (given.folder / "run.sh").chmod(0o755)
    print(
        f"khumbu: {given.folder} is ready. There, ./run.sh runs the {given.recipe} recipe; conf.yaml has its settings, "
        "and local/ is for steps of your own."
    )


def _start(name: str, scripts: list[str], arguments: list[str]) -> NoReturn:
    """Through path.sh and cmd.sh, as run.sh starts it."""
    if name not in ("run", *scripts):
        raise UserError(
            f"there is no command {name!r}.{did_you_mean(name, ['init', 'run', *scripts]) or ' --help lists them.'}"
        )
    site = Path.cwd() if places.is_laid_out(Path.cwd()) else places.site()
    program = ["bash", places.ROOT / "run.sh"] if name == "run" else [sys.executable, places.SCRIPTS / f"{name}.py"]
    words = ["bash", "-c", '. "$0/path.sh" && . "$0/cmd.sh" && exec "$@"', site, *program, *arguments]
    os.execvpe("bash", list(map(str, words)), os.environ | {"KHUMBU_PYTHON": sys.executable})
