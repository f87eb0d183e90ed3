import pytest
from ruamel.yaml import YAML
from snakemake.cli import parse_config
from snakemake.utils import update_config

from reachset import ActionSet, ReachsetError
from reachset.study import outputs
from reachset.study.config import check
from tests.study.project import ROOT, default_config


def with_options(*options):
    config = default_config()
    update_config(config, parse_config(options))
    return check(config)


def test_tune_true_on_the_command_line_asks_for_a_search():
    assert with_options().training("german", "rf")["hyperparameters"]["n_estimators"] == 1433
    assert with_options("tune=true").training("german", "rf")["hyperparameters"] is None
    assert with_options("tune=false").training("german", "rf")["hyperparameters"] is not None
    assert with_options("tune=true").training("german", "lr")["hyperparameters"] == {}


def test_datasets_are_chosen_on_the_command_line():
    assert list(with_options().chosen) == ["heloc", "german", "givemecredit"]
    assert list(with_options("only=german").chosen) == ["german"]
    assert list(with_options("only=[german,heloc,german]").chosen) == ["german", "heloc"]


def test_the_real_dice_is_not_checked_against_itself():
    assert with_options("dice_sample=3").dice_checks == 3
    assert with_options("dice_sample=3", "dice_backend=dice-ml").dice_checks == 0


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("tunee=true", "config: unknown key 'tunee'. Did you mean 'tune'?"),
        ("solver=cplex", "config, solver: Input should be 'highs' or 'gurobi', not 'cplex'"),
        ("only=germn", "no entry 'germn'. Did you mean 'german'?"),
        ("datasets=[german]", "only=[german]"),
        ("action_sets=[simple]", "must include actual"),
        ("shard_rows=0", "config, shard_rows: Input should be greater than 0"),
        ("datasets={german: {grups: [Age]}}", "datasets, german: unknown key 'grups'"),
        ("datasets={new: {file: a.csv, actions: a.yaml}}", "datasets, new: give 'label'"),
        ("datasets={german: {label: y}}", "a recipe makes its own labels"),
        ("datasets={../x: {file: a, actions: b, recipe: heloc}}", "datasets, ../x: String should"),
    ],
)
def test_mistakes_are_named(option, message):
    with pytest.raises(ReachsetError) as caught:
        with_options(option)
    assert message in str(caught.value)


def test_the_extended_config_asks_for_all_five_studies():
    config = default_config()
    update_config(config, YAML(typ="safe").load(ROOT / "config.extended.yaml"))
    study = check(config)
    assert {"variants", "boosting", "splits", "groups", "lockout_causes"} <= {
        *outputs.layouts(study)
    }
    for entry in study.chosen.values():
        assert ActionSet.from_yaml(ROOT / entry.actions).constraints
        if entry.variant_of:
            assert entry.hyperparameters == study.datasets[entry.variant_of].hyperparameters
