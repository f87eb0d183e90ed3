import random
from pathlib import Path

import pandas as pd
import pytest

from reachset import ActionSet
from reachset.cli.commands.init import draft


def loaded(text, tmp_path):
    (tmp_path / "draft.yaml").write_text(text, encoding="utf-8")
    return ActionSet.from_yaml(tmp_path / "draft.yaml")


def test_types_are_guessed_and_everything_is_fixed(tmp_path):
    table = pd.DataFrame(
        {
            "customer_id": [1, 2, 3],
            "age": [20, None, 40],
            "income": [1.5, 2, 3],
            "car": [0, 1, 1],
            "phone": ["no", "yes", "no"],
            "home": ["rent", "own", "rent"],
            "y": [0, 1, 0],
        }
    )
    actions = loaded(draft(table, "y"), tmp_path)
    assert {name: feature.type for name, feature in actions.features.items()} == {
        "age": "integer",
        "income": "real",
        "car": "binary",
        "phone": "binary",
        "home": "category",
    }
    assert actions.sizes(table).tolist() == [1, 1, 1]


def test_two_spellings_are_pointed_at():
    assert "spelled in two ways" in draft(pd.DataFrame({"home": ["rent", "Rent"]}), None)
    assert "spelled in two ways" not in draft(pd.DataFrame({"home": ["rent", "own"]}), None)


def test_suggested_groups_hold_once_uncommented(tmp_path):
    table = pd.DataFrame(
        {
            "home_rent": [1, 0, 0],
            "home_own": [0, 1, 1],
            "n_cards_geq_5": [0, 0, 1],
            "n_cards_geq_2": [0, 1, 1],
            "n_loans_a": [1, 0, 0],
            "n_loans_b": [0, 1, 0],
            "has_car": [1, 1, 0],
            "has_dog": [0, 1, 1],
        }
    )
    text = draft(table, None).replace("# constraints:", "constraints:").replace("#   - ", "  - ")
    actions = loaded(text, tmp_path)
    assert actions.to_dict()["constraints"] == [
        {"kind": "limit", "features": ["home_rent", "home_own"], "min": 1, "max": 1},
        {"kind": "thermometer", "features": ["n_cards_geq_2", "n_cards_geq_5"]},
        {"kind": "limit", "features": ["n_loans_a", "n_loans_b"], "min": 0, "max": 1},
    ]
    assert not any(actions.violations(table))


def test_any_text_reads_back_as_itself(tmp_path):
    texts = [
        "a: b",
        "x\nfeatures: 1",
        "null",
        "#c",
        '"q"',
        "007",
        "*a",
        "é\u2028\x85😀",
        "[1]",
        "<<",
    ]
    table = pd.DataFrame(dict.fromkeys(texts, texts) | {"left\nout: 1": None})
    actions = loaded(draft(table, None), tmp_path)
    assert list(actions.features) == texts
    assert actions.features["null"].values == tuple(sorted(texts))


ODD_NAMES = ["savings ", " age", "Net Income", "net_income", "a: b", "é", "null", "x\u00a0y", "a.1"]
ODD_CELLS = [
    [" Private", " State-gov", " ?"],
    ["a ", "a", "A", "b\u00a0"],
    ["yes", "No", " no", ""],
    ["yes", "no"],
    ["True", "false", ""],
    ["007", "7", "1.0"],
    ["NA", "None", "gold", ""],
    ["1", "2.5", "-9", "NA"],
    ["1", "2", "3", "Exempt"],
    ["$1,200", "$5", ""],
    ["14.90%", "5%"],
    ["2024-01-31", "2024-02-01"],
    ["=1+1", "a\nb", '"', " "],
    [0, 1, None],
    [True, False, None],
    [1, 2**40, -3],
    [1, 2**62, 5],
    [0.5, 1e300, 1e-300],
    [0.5, float("inf"), 2.0],
]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.sampled(every=15)
def test_whatever_is_drafted_is_accepted(reachset, lender, verdicts, seed):
    rng = random.Random(seed)
    pools = dict(zip(rng.sample(ODD_NAMES, 4), rng.sample(ODD_CELLS, 4), strict=True))
    table = pd.DataFrame({name: rng.choices(pool, k=12) for name, pool in pools.items()})
    table["plain"] = range(12)
    if seed % 2:
        table.astype({rng.choice(list(pools)): "category"}).to_parquet(data := "odd.parquet")
    else:
        table.to_csv(data := "odd.csv", index=False)
    data += rng.choice(["", " --missing ? --missing -9"])
    Path("draft.yaml").write_text(reachset(f"init {data}").out, encoding="utf-8")
    assert "No row breaks" in reachset(f"check {data} --actions draft.yaml").out
    model = "--model lender:nobody --favorable 1"
    reachset(f"audit {data} --actions draft.yaml {model} --no-why --out out")
    assert verdicts()["verdict"].tolist() == ["no_recourse"] * 12
