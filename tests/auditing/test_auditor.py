"""An `Auditor` gives rows the verdicts that `audit` would, whatever it has seen before."""

import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from reachset import (
    ActionSetError,
    Auditor,
    DataError,
    ModelError,
    ReachsetError,
    ReachsetWarning,
    audit,
)
from reachset.readers import conversion
from tests.binding.test_stored_worlds import ROWS, brute_force, fitted
from tests.search.test_conversion_checks import RULE, misread, split_at  # noqa: F401
from tests.shorthand import action_set, free, linear
from tests.worlds import StoredWorld, World

RISING = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 2}
ACTIONS = action_set(
    income=free("real", 1e6, direction="up", max_increase="20%"),
    loans=free("integer", 9, max_decrease=1, max_increase=1),
)


def one_by_one(auditor, rows):
    return pd.concat(auditor.audit(rows.iloc[[row]]).verdicts for row in range(len(rows)))


def verdicts(result):
    return result.verdicts["verdict"].tolist()


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"income": rng.lognormal(8, 0.6, count), "loans": rng.integers(0, 9, count)})
    return X.assign(age=rng.integers(20, 70, count), cutoff=rng.choice([0.4, 0.5], count))


def lender(kind):
    X = people(1000)[["income", "loans", "age"]]
    merit = 3 * np.log(X.income) - 0.4 * X.loans + 0.05 * X.age + np.sin(np.arange(len(X)))
    model = make_pipeline(StandardScaler(), LogisticRegression())
    if kind == "trees":
        model = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1)
    return model.fit(X, merit > merit.quantile(0.6))


@pytest.fixture
def readings(monkeypatch):
    """The models that are read."""
    models, read = [], conversion.read
    monkeypatch.setattr(
        conversion, "read", lambda model, inputs: models.append(model) or read(model, inputs)
    )
    return models


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(21))
@pytest.mark.long
def test_single_rows_of_every_dtype_against_brute_force(seed):
    world = StoredWorld(seed)
    model = fitted(world, seed)
    expected, sets = brute_force(model, world)
    auditor = Auditor(model, world.X[-3:], world.actions, favorable=1)
    found = one_by_one(auditor, world.X[:ROWS])
    assert found["verdict"].tolist() == expected.tolist()
    assert found["reachable"].tolist() == list(map(len, sets))
    assert "exhaustive" not in set(found["engine"])


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.sampled(every=16)
def test_least_costs_under_constraints_against_brute_force(seed):
    world = World(seed)
    encoder = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    merit = world.points @ np.random.default_rng(seed).normal(size=world.points.shape[1])
    estimator = LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1)
    model = make_pipeline(encoder, estimator if seed % 2 else LogisticRegression())
    approved = model.fit(world.grid, merit > np.quantile(merit, 0.7)).predict(world.grid)
    found = one_by_one(Auditor(model, world.X[:1], world.actions, cheapest=True), world.X)
    for label, line in found.iterrows():
        ends = world.points[world.reachable(label) & approved]
        expected = "approved" if approved[label] else "recourse" if len(ends) else "no_recourse"
        assert line["verdict"] == expected
        if expected == "recourse":
            starts = np.tile(world.points[label], (len(ends), 1))
            assert line["cost"] == pytest.approx(world.actions.spec.costs(starts, ends).min())


@pytest.mark.parametrize("kind", ["linear", "trees"])
@pytest.mark.sampled(every=2)
def test_values_dtypes_and_cutoffs_that_the_population_never_had(kind):
    model, rule = lender(kind), "P(True) >= cutoff"
    auditor, rows = Auditor(model, people(5), ACTIONS, approve=rule), people(12, seed=1)
    variants = [
        rows,
        rows.assign(income=rows.income * np.geomspace(0.01, 30, len(rows))),
        rows.assign(cutoff=np.linspace(0.05, 0.95, len(rows))),
        rows.assign(cutoff=[np.nan, 0.9] * 6),
        rows.astype({"income": "float32", "loans": "int8", "age": "float32"}),
        rows.astype({"income": "int64", "loans": "float64"}),
        rows[rows.columns[::-1]].assign(name="Ann"),
        rows[:0],
    ]
    for table in variants:
        ours, theirs = auditor.audit(table), audit(model, table, ACTIONS, approve=rule)
        pd.testing.assert_frame_equal(ours.verdicts, theirs.verdicts)
        pd.testing.assert_frame_equal(ours.counterfactuals, theirs.counterfactuals)
        assert ours.notes == theirs.notes
    assert set(verdicts(auditor.audit(rows))) == {"approved", "recourse", "no_recourse"}


def test_the_model_is_read_once_for_each_set_of_dtypes(readings):
    rows = people(20).assign(cutoff=np.linspace(0.5, 0.9, 20))
    auditor = Auditor(lender("trees"), rows, ACTIONS, approve="P(True) >= cutoff")
    one_by_one(auditor, rows)
    assert len(readings) == 1
    one_by_one(auditor, rows.astype({"income": "float32"}))
    one_by_one(auditor, rows)
    assert len(readings) == 2


@pytest.mark.parametrize("order", [["own", "rent"], ["rent", "own"], ["boat", "rent", "own"]])
def test_categories_in_another_order(order):
    X = pd.DataFrame({"home": pd.Categorical(["own", "rent"] * 100), "years": np.arange(200) % 5})
    model = LGBMClassifier(n_estimators=9, n_jobs=1, verbose=-1, min_data_per_group=1)
    model.fit(X, (X.home == "own") & (X.years > 2))
    auditor = Auditor(model, X, action_set(years=RISING))
    auditor.audit(X)
    rows = pd.DataFrame({"home": pd.Categorical(["own", "rent"], order), "years": 1})
    assert verdicts(auditor.audit(rows)) == ["recourse", "no_recourse"]


class TestLabelsThatOneRowLacks:
    X = pd.DataFrame({"years": [0, 1, 5], "state": ["OH", "TX", "OH"], "paid": ["no", "no", "Y"]})
    actions = action_set(years=RISING)

    @pytest.mark.parametrize(
        ("state", "verdict"),
        [("OH", "recourse"), ("TX", "no_recourse"), ("NY", "recourse"), (np.nan, "no_recourse")],
    )
    def test_that_of_a_knockout(self, state, verdict):
        auditor = Auditor(lambda t: t.years > 2, self.X, self.actions, approve="state != TX")
        assert verdicts(auditor.audit(self.X[1:2].assign(state=state))) == [verdict]

    @pytest.mark.parametrize("asked", [{"favorable": "approve"}, {"approve": "label == approve"}])
    def test_the_answer_of_a_function(self, asked):
        def decide(table):
            return np.select([table.years > 2, table.years > 0], ["approve", "refer"], "disapprove")

        with pytest.raises(ReachsetError, match="approve"):
            audit(decide, self.X[:1], self.actions, **asked)
        found = one_by_one(Auditor(decide, self.X, self.actions, **asked), self.X)
        assert found["verdict"].tolist() == ["no_recourse", "recourse", "approved"]

    def test_the_spelling_of_one_in_reach(self):
        actions = action_set(paid={"type": "binary", "actionable": True})
        result = Auditor(lambda t: t.paid == "Y", self.X, actions).audit(self.X[:1])
        assert result.counterfactuals["paid"].tolist() == ["Y"]


def test_refusals_and_doubts_about_rows_come_on_every_call():
    X = pd.DataFrame({"a": range(20), "home": "own", "b": 0})
    actions = action_set(a=RISING, b={"type": "integer", "special": [-9], "bounds": [0, 5]})
    auditor = Auditor(lambda t: (t.a > 5) & (t.home == "own"), X, actions, approve="b < 9")
    for change, error, words in (
        ({"home": "Own"}, DataError, "holds 'Own' where X has 'own'"),
        ({"a": "many"}, DataError, "is not a number"),
        ({"b": -9}, DataError, "special code -9"),
        ({"a": -7}, ActionSetError, "may be codes"),
    ):
        with pytest.raises(error, match=words):
            auditor.audit(X[9:10].assign(**change))
    with pytest.raises(DataError, match="no column 'a'"):
        auditor.audit(X[["home", "b"]])
    for _ in range(2):
        with pytest.warns(ReachsetWarning, match="break the action set"):
            auditor.audit(X[9:10].assign(b=7))
    assert verdicts(auditor.audit(X[4:5])) == ["recourse"]


def test_codes_are_sought_in_the_population():
    model, actions = linear(6.5, a=1), action_set(a=RISING)
    with pytest.raises(ActionSetError, match="may be codes"):
        Auditor(model, pd.DataFrame({"a": [-7, *range(9)]}), actions, favorable=1)
    auditor = Auditor(model, pd.DataFrame({"a": range(-60, 60)}), actions, favorable=1)
    assert verdicts(auditor.audit(pd.DataFrame({"a": [-7]}))) == ["recourse"]


@pytest.mark.parametrize("step", [None, 1])
def test_a_misreading_that_comes_into_reach_later_is_found(misread, step):  # noqa: F811
    misread(split_at(150.5))
    actions = action_set(x=free("real", 200, direction="up", max_increase=3, step=step))
    X = pd.DataFrame({"x": [0.0, 98.0]})
    auditor = Auditor(split_at(100.5), X, actions, approve=RULE)
    assert auditor.audit(X[:1]).verdicts["engine"].item() == "trees"
    assert verdicts(auditor.audit(X[1:])) == ["recourse"]
    for later in (auditor, pickle.loads(pickle.dumps(auditor))):
        assert later.audit(X[:1]).verdicts["engine"].item() == "exhaustive"


def test_breakpoints_are_checked_only_where_they_are_newly_in_reach(monkeypatch):
    model, asked = split_at(100.5), []
    predict = type(model).predict
    monkeypatch.setattr(type(model), "predict", lambda m, X: asked.append(len(X)) or predict(m, X))

    def is_checked(auditor, start):
        asked.clear()
        assert verdicts(auditor.audit(pd.DataFrame({"x": [start]}))) == ["recourse"]
        return max(asked) > 1

    def auditor(**step):
        actions = action_set(x=free("real", 200, direction="up", max_increase=20, **step))
        return Auditor(model, pd.DataFrame({"x": [0.0]}), actions, approve=RULE)

    continuous, stepped = auditor(), auditor(step=2)
    assert [is_checked(continuous, x) for x in (85.0, 95.0, 90.0, 84.0)] == [1, 1, 0, 1]
    assert [is_checked(stepped, x) for x in (86.0, 96.0, 90.0, 91.0, 91.0)] == [1, 1, 0, 1, 1]


def test_a_time_limit_is_for_each_call(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("reachset.clock.time.monotonic", lambda: now[0])
    X = pd.DataFrame({"a": [0]})
    auditor = Auditor(linear(-5.5, a=1), X, action_set(a=RISING), favorable=1, time_limit=10)
    now[0] += 60
    assert verdicts(auditor.audit(X)) == ["no_recourse"]


@pytest.fixture
def switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("kind", ["linear", "trees"])
@pytest.mark.sampled(every=2)
def test_threads_share_one(kind, readings, switching_often):
    model, rows, rule = lender(kind), people(32, seed=2), "P(True) >= cutoff"
    link = {"kind": "linkage", "source": "loans", "targets": {"age": -1}}
    actions = action_set(link, **ACTIONS.to_dict()["features"], age={"type": "integer"})
    auditor = Auditor(model, rows, actions, approve=rule)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda row: auditor.audit(rows.iloc[[row]]), range(len(rows))))
    assert len(readings) == 1
    whole = audit(model, rows, actions, approve=rule)
    assert [verdicts(result)[0] for result in results] == verdicts(whole)


def test_a_probe_silences_no_other_thread():
    is_probing, may_go_on, held = threading.Event(), threading.Event(), []

    def decide(table):
        if (table.home == "no such label").any():
            warnings.warn("about a probe", stacklevel=1)
            if held:
                is_probing.set()
                may_go_on.wait(30)
        return (table.a > 5) & (table.home == "own")

    X = pd.DataFrame({"a": [4], "home": "own"})
    auditor = Auditor(decide, X, action_set(a=RISING))
    held.append(True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        filters = list(warnings.filters)
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(auditor.audit, X)
            assert is_probing.wait(30)
            warnings.warn("the user's own", stacklevel=1)
            may_go_on.set()
        assert warnings.filters == filters
    assert [str(warning.message) for warning in caught] == ["the user's own"]
    assert verdicts(result.result()) == ["recourse"]


def test_a_pickle_holds_no_rows():
    model, sizes = lender("linear"), []
    for X in (people(50), people(50_000)):
        auditor = Auditor(model, X, ACTIONS)
        before = auditor.audit(X[:20]).verdicts
        sizes.append(len(pickled := pickle.dumps(auditor)))
        pd.testing.assert_frame_equal(pickle.loads(pickled).audit(X[:20]).verdicts, before)
    assert sizes[1] < sizes[0] + 1000


@pytest.mark.long
def test_shards_in_other_processes():
    model, X = lender("trees"), people(200)
    auditor = Auditor(model, X, ACTIONS, threads=1)
    shards = (X[first : first + 50] for first in range(0, len(X), 50))
    results = joblib.Parallel(2)(joblib.delayed(auditor.audit)(shard) for shard in shards)
    whole = audit(model, X, ACTIONS)
    assert [verdict for result in results for verdict in verdicts(result)] == verdicts(whole)
    assert results[0].best_scores()["proved"].all()


SAVING = {"type": "integer", "bounds": [0, 20], "actionable": True, "max_increase": 3}


def savers(**columns):
    X = pd.DataFrame(
        np.random.default_rng(0).integers(0, 20, (300, 2)), columns=["savings", "debts"]
    )
    return X.assign(**{name: np.resize(values, len(X)) for name, values in columns.items()})


def one(**cells):
    return pd.DataFrame([cells])


def test_a_row_is_shown_in_the_order_of_the_population():
    X = savers()
    auditor = Auditor(lambda t: t.to_numpy() @ [1, -1] > 0, X, action_set(savings=SAVING))
    assert verdicts(auditor.audit(one(debts=2, savings=12))) == ["approved"]
    assert verdicts(auditor.audit(one(debts=12, savings=2))) == ["no_recourse"]
    with pytest.raises(ReachsetError):
        auditor.audit(one(savings=12, number=7))


def with_dummies(table):
    dummies = pd.get_dummies(table, drop_first=True)
    return table["savings"] + 10 * dummies.get("job_doctor", 0) > 15


@pytest.mark.parametrize(
    "model",
    [
        with_dummies,
        lambda t: t["savings"] > t["savings"].mean(),
        lambda t: t["savings"].rank(pct=True) > 0.7,
    ],
)
def test_a_model_that_depends_on_its_batch_is_refused(model):
    with pytest.raises(ModelError, match="for a row alone"):
        Auditor(model, savers(job=["clerk", "doctor"]), action_set(savings=SAVING))


def test_text_is_refused_where_the_model_needs_the_category():
    X = savers(job=["clerk", "doctor"]).astype({"job": "category"})
    auditor, row = (
        Auditor(with_dummies, X, action_set(savings=SAVING)),
        one(savings=9, debts=3, job="doctor"),
    )
    assert verdicts(auditor.audit(row.astype(X.dtypes))) == ["approved"]
    with pytest.raises(DataError, match="is a pandas category in X"):
        auditor.audit(row)


@pytest.mark.parametrize(
    ("labels", "feature", "cell"),
    [
        (["no", "yes"], {"type": "binary"}, False),
        (["no", "yes"], {"type": "binary"}, 0),
        (["no", "yes"], {"type": "binary"}, "No"),
        (["36", "60"], {"type": "category", "values": ["36", "60"]}, 36),
        (["36", "60"], None, 60),
        (["Cook", "McLean"], None, "MCLEAN"),
        (["clerk", "self employed"], None, "self  employed"),
    ],
)
def test_a_label_spelt_otherwise_than_in_the_population_is_refused(labels, feature, cell):
    listed = {"kind": feature | {"actionable": True}} if feature else {}
    auditor = Auditor(
        lambda t: t["savings"] + 10 * (t["kind"] == labels[1]) > 15,
        savers(kind=labels),
        action_set(savings=SAVING, **listed),
    )
    assert verdicts(auditor.audit(one(savings=9, debts=3, kind=labels[1]))) == ["approved"]
    with pytest.raises(DataError, match="Spell it as X does"):
        auditor.audit(one(savings=9, debts=3, kind=cell))


def test_another_spelling_passes_if_the_model_takes_both():
    def model(table):
        return table["savings"] + 10 * (table["town"].str.lower() == "mclean") > 15

    auditor = Auditor(model, savers(town=["Cook", "McLean"]), action_set(savings=SAVING))
    assert verdicts(auditor.audit(one(savings=9, debts=3, town="MCLEAN"))) == ["approved"]


@pytest.mark.parametrize("code", [-1, -2, -7, 999, 9999999])
def test_a_code_in_one_row_is_told_by_the_population(code):
    moves = {"type": "integer", "actionable": True, "max_increase": 3, "max_decrease": 3}
    auditor = Auditor(lambda t: t["savings"].between(2, 19), savers(), action_set(savings=moves))
    with pytest.raises(ActionSetError, match="may be codes"):
        auditor.audit(one(savings=code, debts=3))


def test_none_is_a_missing_number_flag_or_date():
    X = savers(bankrupt=[False, True], opened=[np.datetime64("2020-01-01", "ns")])
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    model.fit(X[["savings", "debts"]], X["savings"] > 10)
    row, actions = (
        one(savings=9, debts=None, bankrupt=None, opened=None),
        action_set(savings=SAVING),
    )
    assert verdicts(Auditor(model, X, actions).audit(row)) == ["recourse"]
    for rule in ("bankrupt == false", "opened < 2024-01-01"):
        assert verdicts(Auditor(model, X, actions, approve=rule).audit(row)) == ["no_recourse"]


def test_a_misreading_behind_another_rows_fixed_column_is_found(monkeypatch):
    grid = pd.MultiIndex.from_product([range(4), range(4), range(2)], names=[*"abg"]).to_frame(
        False
    )
    low = 0.3 - 0.01 * (grid["a"] + grid["b"])
    real = DecisionTreeRegressor().fit(grid, low.mask(grid.eval("g == 1 and a >= 2 and b >= 2"), 1))
    fake, read = DecisionTreeRegressor().fit(grid, low), conversion.read
    monkeypatch.setattr(conversion, "read", lambda _, inputs: read(fake, inputs))
    X, rising = pd.DataFrame({"a": 0, "b": 0, "g": [0, 1]}), free("integer", 3, direction="up")
    auditor = Auditor(real, X, action_set(a=rising, b=rising), approve="score >= 0.5")
    assert one_by_one(auditor, X)["verdict"].tolist() == ["no_recourse", "recourse"]
    assert set(one_by_one(auditor, X.astype(float))["engine"]) == {"exhaustive"}


def test_spellings_are_kept_however_many_labels_a_column_has():
    towns = ["McLean", *(f"town {k}" for k in range(1500))]
    X = pd.DataFrame({"savings": 9, "town": towns})

    def model(table):
        return table["savings"] + 10 * (table["town"] == "McLean") > 15

    auditor = Auditor(model, X, action_set(savings=SAVING))
    with pytest.raises(DataError, match="Spell it as X does"):
        auditor.audit(one(savings=9, town="MCLEAN"))
