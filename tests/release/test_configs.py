"""Each key of version 0.1.0's configs is still accepted, and keeps its value."""

import pytest
from ruamel.yaml import YAML

from reachset.study.config import check
from tests.release.replay import FROZEN
from tests.release.test_programs import assert_kept

update_config = pytest.importorskip("snakemake.utils").update_config


@pytest.mark.parametrize("name", sorted(path.name for path in FROZEN.glob("configs/*")))
def test_a_config_of_the_release_is_read(name):
    config = YAML(typ="safe").load(FROZEN / "configs/config.yaml")
    update_config(config, YAML(typ="safe").load(FROZEN / "configs" / name))
    assert_kept(config, check(config).model_dump())
