"""Where khumbu's own scripts and recipes are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
LIBRARY = PACKAGE.parent  # the folder that it is imported from
# A wheel carries the checkout's scripts and recipes inside the package.
IS_INSTALLED = (PACKAGE / "checkout/run.sh").is_file()
ROOT = PACKAGE / "checkout" if IS_INSTALLED else LIBRARY.parent
RECIPES = ROOT / "egs"
SCRIPTS = ROOT / "local"
LAUNCHERS = SCRIPTS / "bin"
CONF = "conf.yaml"


def site() -> Path:
    """The folder of the path.sh, cmd.sh and conf/ in use: the checkout, or one that `khumbu init` laid out."""
    return Path(os.environ.get("KHUMBU_SITE") or ROOT)


def is_laid_out(folder: Path) -> bool:
    """By `khumbu init`, and not a checkout of ours or another toolkit's recipe."""
    files = [folder / name for name in ("run.sh", "path.sh", "cmd.sh", CONF)]
    return all(file.is_file() for file in files) and b"export KHUMBU_SITE\n" in (folder / "path.sh").read_bytes()


def recipe_names() -> list[str]:
    return sorted(folder.name for folder in RECIPES.iterdir() if (folder / CONF).is_file())
