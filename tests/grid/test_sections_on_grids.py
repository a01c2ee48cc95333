"""A large set's manifests, written in sections by the jobs of real schedulers and by Dask's workers."""

import pytest

from support import corpora
from support.grids import ON_GRID
from support.sections import OPTIONS, Table, members_of, results, sections_in, sections_run, with_tiny_sections

pytestmark = pytest.mark.long


@pytest.mark.parametrize("shuffle", ["false", "true"])
@pytest.mark.parametrize("executor", ["dask-local", *ON_GRID])
def test_they_equal_the_drivers_own(tmp_path, grid, executor, shuffle):
    def outcome():
        return results(recipe), [list(members_of(recipe.manifest(stage, "train"))) for stage in ("cuts", "fbank")]

    in_sections, options = with_tiny_sections(tmp_path), (*OPTIONS, "--shuffle", shuffle, "--max-reject-rate", "0.5")
    recipe = corpora.custom_recipe(Table(tmp_path / "corpus").save(), *options)
    recipe.run("--stop-stage", "4", "--nj", "2", *grid.options(executor), env=in_sections)
    assert not any(sections_run(tmp_path).values()) and not sections_in(recipe) and not recipe.leftovers()
    logs = "".join(path.read_text() for path in recipe.work.glob("exp/log/cuts/*.log") if path.stem != "stage")
    assert "shard" in logs
    found = outcome()
    recipe.run("--stage", "2", "--stop-stage", "4", "--force", "--nj", "1", env=in_sections)
    assert outcome() == found
