"""A recipe of the user's own, outside the checkout, with the examples of the manual."""

import re
import textwrap

from support.driving import ROOT, Recipe

_NAMES = {
    "own-steps": "peak energy projection calls loud_cuts sizes",
    "changing-cuts": "denoise respell",
    "own-models": "spectrum mu_law bands relative_length",
}
EXAMPLES = {
    name: code
    for page, names in _NAMES.items()
    for name, code in zip(
        names.split(),
        re.findall(r"^```python\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.M | re.S),
        strict=True,
    )
}


class OwnRecipe(Recipe):
    def __init__(self, folder, corpus, *examples, conf="recipe: mini_librispeech\nshard_seconds: 12\n"):
        super().__init__(folder / "work", "--recipe", folder / "recipe", "--corpus-dir", corpus)
        self.local = folder / "recipe/local"
        self.local.mkdir(parents=True)
        (folder / "recipe/conf.yaml").write_text(conf)
        for name in examples:
            self.write(name, EXAMPLES[name])

    def write(self, name, code):
        (self.local / f"{name}.py").write_text(textwrap.dedent(code).lstrip("\n"))

    def edit(self, name, old, new):
        code = (self.local / f"{name}.py").read_text()
        assert old in code
        self.write(name, code.replace(old, new))

    def shards(self, stage):
        """Their stamps, to tell which were redone."""
        return self.snapshot(f"state/stamps/{stage}/**/shards/*")
