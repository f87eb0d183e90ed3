"""Misreadings are planted where a sample misses them. Verdicts are held against the real model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reachset import ModelError, ProofError, audit
from reachset.readers import conversion
from tests.shorthand import action_set, at_most, free

RULE = "score >= 0.5"
RARE = 501
"""A row that the sample passes over."""


@pytest.fixture
def misread(monkeypatch):
    """Any model is read as this one; with a `step`, as if that passed each column on unchanged."""
    read = conversion.read

    def plant(impostor, step=None):
        def instead(_, inputs):
            return read(impostor, replace(inputs, steps=(step,)) if step else inputs)

        monkeypatch.setattr(conversion, "read", instead)

    return plant


def tree(score, **columns):
    """It gives exactly this score on the grid of these values."""
    grid = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    return DecisionTreeRegressor(random_state=0).fit(grid, score(grid) * 1.0)


def split_at(threshold, approves_above=True):
    model = tree(lambda t: (t.x > 0) == approves_above, x=[0.0, 1.0])
    model.tree_.threshold[0] = threshold
    return model


def listed(model, X, ends, cutoff=0.5):
    """The verdicts, given copies of X at all its end points."""
    can = np.any([model.predict(end) >= cutoff for end in ends], axis=0)
    now = model.predict(X) >= cutoff
    return np.where(now, "approved", np.where(can, "recourse", "no_recourse")).tolist()


def assert_fell_back(result, words):
    assert set(result.verdicts["engine"]) <= {"exhaustive", ""}
    assert any(words in note for note in result.notes), result.notes


@pytest.mark.parametrize("rule", [RULE, "score >= cut"])
def test_a_rare_label_shows_on_an_approved_row(misread, rule):
    grid = {"x": range(10), "employer": range(3), "id": [0]}
    real = tree(lambda t: (t.x >= 9) | ((t.employer == 2) & (t.x >= 4)), **grid)
    misread(tree(lambda t: t.x >= 9, **grid))
    X = pd.DataFrame({"x": np.arange(1000) % 8, "employer": 0, "id": range(1000), "cut": 0.5})
    X["cut"] -= np.arange(1000) / 1e4
    X.loc[[RARE, RARE + 1], ["x", "employer"]] = [3, 2], [5, 2]
    result = audit(real, X, action_set(x=free("integer", 9, max_increase=1)), approve=rule)
    assert_fell_back(result, "1 of 1,000 audited rows")
    rows = X[list(grid)]
    assert result.verdicts["verdict"].tolist() == listed(real, rows, [rows.assign(x=X.x + 1)])


def test_a_label_that_nobody_has(misread):
    towns = pd.DataFrame({"town": [f"t{k}" for k in range(1000)]})
    real, impostor = (
        make_pipeline(OneHotEncoder(), LinearRegression()).fit(towns, 1.0 * (towns.town == best))
        for best in ("t417", "none")
    )
    misread(impostor)
    # The other weights are right.
    impostor[-1].coef_, impostor[-1].intercept_ = real[-1].coef_.copy(), real[-1].intercept_
    impostor[-1].coef_[real[-1].coef_.argmax()] = real[-1].coef_.min()
    actions = action_set(town={"type": "category", "values": [*towns.town], "actionable": True})
    result = audit(real, towns.head(1), actions, approve=RULE)
    assert_fell_back(result, "1 of 1,000 points in reach")
    assert result.counterfactuals["town"].tolist() == ["t417"]


@pytest.mark.parametrize("keys", [{}, {"step": 0.25}])
@pytest.mark.parametrize(
    ("way", "start", "read_as"),
    [(1, 4.0005, 5.001), (-1, 6.0, np.nextafter(5.0, 0))],
    ids=["a wrong threshold", "the wrong side of a split"],
)
@pytest.mark.sampled(every=3)
def test_one_split_that_one_row_can_just_pass(misread, way, start, read_as, keys):
    real = split_at(5.0, way > 0)
    misread(split_at(read_as, way > 0))
    X = pd.DataFrame({"x": 5 - way * np.linspace(2, 4, 1000)})
    X.loc[RARE, "x"] = start
    actions = action_set(x=free("real", 10, max_increase=1, max_decrease=1, **keys))
    result = audit(real, X, actions, approve=RULE, budget=20)
    assert_fell_back(result, "points in reach")
    assert result.verdicts["verdict"][RARE] == "recourse"


def test_a_breakpoint_in_the_middle_of_every_range(misread):
    """The one approved band is read as a little narrower than a step, so it holds no point."""
    real = tree(lambda t: t.x == 70_001, x=[70_000, 70_001, 70_002])
    impostor = tree(lambda t: t.x == 70_001, x=[70_000, 70_001, 70_002])
    impostor.tree_.threshold[impostor.tree_.threshold == 70_001.5] = 70_000.75
    misread(impostor)
    result = audit(
        real, pd.DataFrame({"x": [0]}), action_set(x=free("integer", 10**5)), approve=RULE
    )
    assert_fell_back(result, "points in reach")
    assert result.counterfactuals["x"].tolist() == [70_001]


def test_a_leaf_that_only_one_locked_out_row_leads_to(misread):
    grid = {"x": range(4), "code": range(1000)}
    real = tree(lambda t: t.x / 8 + ((t.code == RARE) & (t.x == 3)), **grid)
    misread(tree(lambda t: t.x / 8, **grid))
    X = pd.DataFrame({"x": 0, "code": range(1000)})
    result = audit(real, X, action_set(x=free("integer", 3)), approve=RULE)
    assert_fell_back(result, "1 of 1,000 best points")
    assert result.verdicts["verdict"].tolist() == listed(real, X, [X.assign(x=3)])


def test_a_leaf_that_is_one_move_from_a_best_point(misread):
    """It needs all of twelve flags but the first, which the converted model sets as well."""
    names = [f"x{k}" for k in range(12)]
    grid = dict.fromkeys(names, range(2))
    real = tree(lambda t: t.sum(axis=1) / 32 + ((t.sum(axis=1) == 11) & (t.x0 == 0)), **grid)
    misread(tree(lambda t: t.sum(axis=1) / 32, **grid))
    actions = action_set(**dict.fromkeys(names, free("binary", 1)))
    result = audit(real, pd.DataFrame(0, [0], names), actions, approve=RULE)
    assert_fell_back(result, "near the best")
    assert result.counterfactuals.to_numpy().tolist() == [[0] + [1] * 11]


def test_a_classifiers_probabilities_show_a_split_that_changes_no_label(misread):
    data = pd.DataFrame({"x": [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]})
    real, impostor = (DecisionTreeClassifier().fit(data, [0, 0, 0, 0, 0, 1]) for _ in range(2))
    impostor.tree_.threshold[0] += 1e-4
    misread(impostor)
    result = audit(real, data.head(1), action_set(x=free("real", 1)), favorable=1, budget=20)
    assert_fell_back(result, "points in reach")


def behind(function, table, **weights):
    """A step, and a sum of what it gives."""
    step = FunctionTransformer(function).fit(table)
    last = LinearRegression().fit(table, np.zeros(len(table)))
    last.coef_ = np.array([*weights.values()], dtype=float)
    return make_pipeline(step, last)


@pytest.mark.parametrize("engine", ["linear", "boxes", "mip"])
@pytest.mark.parametrize("top", [100, 20_000])
def test_a_wrap_around_in_the_middle_of_a_range(misread, engine, top):
    X = pd.DataFrame({"x": [0]})
    real = behind(lambda t: t % (0.64 * top), X, x=1 / top)
    misread(real[1], real[0])
    actions = action_set(x=free("integer", top))
    with pytest.raises(ModelError, match="turns between the breakpoints of 'x'"):
        audit(real, X, actions, approve=RULE, engine=engine)
    assert audit(real, X, actions, approve=RULE).counterfactuals["x"].item() == top / 2


@pytest.mark.parametrize("engine", ["linear", "boxes", "mip"])
def test_an_input_traced_to_the_wrong_column(misread, engine):
    X = pd.DataFrame({"a": [0], "b": [0]})
    real = behind(lambda t: t[["b", "a"]].set_axis(["a", "b"], axis=1), X, a=-1, b=0.1)
    misread(real[1], real[0])
    actions = action_set(a=free("integer", 5), b=free("integer", 5))
    with pytest.raises(ModelError, match="'a' changes an input of the model that was traced to"):
        audit(real, X, actions, approve=RULE, engine=engine)
    assert audit(real, X, actions, approve=RULE).counterfactuals.to_numpy().tolist() == [[5, 0]]


def test_values_that_the_model_refuses_hide_nothing_else(misread):
    """The encoder knows only what the constraint allows."""
    seen = pd.DataFrame({"x": range(400)})
    real, impostor = (
        make_pipeline(OneHotEncoder(sparse_output=False), LinearRegression()).fit(
            seen, np.zeros(400)
        )
        for _ in range(2)
    )
    actions = action_set(at_most(399, "x"), x=free("integer", 500))
    assert audit(real, seen.head(1), actions, approve=RULE).verdicts["engine"].item() == "linear"
    real[-1].coef_[233] = 1.0
    misread(impostor)
    result = audit(real, seen.head(1), actions, approve=RULE)
    assert_fell_back(result, "points in reach")
    assert result.counterfactuals["x"].item() == 233


def test_the_audited_rows_are_not_asked_again(monkeypatch):
    X = pd.DataFrame({"x": [0.0, *np.linspace(6, 10, 20_000)]})
    real, asked, predict = split_at(5.0), [], DecisionTreeRegressor.predict
    monkeypatch.setattr(
        DecisionTreeRegressor, "predict", lambda self, X: asked.append(len(X)) or predict(self, X)
    )
    result = audit(real, X, action_set(x=free("real", 10, max_increase=1)), approve=RULE)
    assert result.verdicts["engine"][0] == "trees"
    assert len(X) <= sum(asked) < 1.2 * len(X)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step", [None, 0.5])
def test_both_sides_of_each_breakpoint_are_tried_on_rows_that_reach_them(monkeypatch, seed, step):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(0, 100, (300, 2)), columns=["x", "y"])
    real = DecisionTreeRegressor(random_state=0).fit(data, rng.random(300) / 4)
    X = data.head(12).assign(x=data.x // 0.5 * 0.5)
    shown, predict = [], DecisionTreeRegressor.predict
    monkeypatch.setattr(
        DecisionTreeRegressor, "predict", lambda self, X: shown.append(X) or predict(self, X)
    )
    actions = action_set(x=free("real", 100, max_increase=3, max_decrease=3, step=step))
    before_search = []
    audit(real, X, actions, approve=RULE, progress=lambda *_: before_search.append(shown[-1]))
    values, rows = before_search[0].x.to_numpy(), pd.Index(X.y).get_indexer(before_search[0].y)
    assert (np.abs(values - X.x.to_numpy()[rows]) <= 3 + 1e-9).all()
    for split in real.tree_.threshold[real.tree_.feature == 0]:
        if (np.abs(X.x - split) < 2.5).any():
            seen, gap = values.astype(np.float32).astype(float), step or 1e-4
            assert ((split - gap <= seen) & (seen <= split)).any()
            assert ((split < seen) & (seen <= split + gap)).any()


class TestBeyondTheAudit:
    """The score at 9 is misread, and no locked-out row can get there."""

    actions = action_set(x=free("integer", 9, max_increase=1, direction="up"))

    @pytest.fixture
    def real(self, misread):
        misread(tree(lambda t: t.x.between(4, 7) * 0.6 + (t.x == 9) * 0.25, x=range(10)))
        return tree(lambda t: t.x.between(4, 7) * 0.6 + (t.x == 9) * 0.75, x=range(10))

    def audited(self, real, *starts):
        result = audit(real, pd.DataFrame({"x": starts}), self.actions, approve=RULE)
        assert result.verdicts["engine"][0] == "trees"
        return result

    def test_no_region_is_proved(self, real):
        regions = self.audited(real, 0, 1).regions()
        assert not regions
        assert "differs from the real one" in regions.note

    @pytest.mark.parametrize("limit", [5, "room"])
    def test_a_lifted_rule_proves_nothing(self, real, limit):
        actions = action_set(x=free("integer", 9, max_increase=limit, step=3, direction="up"))
        result = audit(real, pd.DataFrame({"x": [0, 0], "room": 5}), actions, approve=RULE)
        causes = result.lockout_causes().set_index("kind")
        assert causes.loc["limit", "undecided"] == 2
        assert "differs from the real one" in causes.loc["limit", "note"]
        assert causes.loc["direction", "still_locked"] == 2

    def test_the_curve_is_the_real_models(self, real):
        self.actions = action_set(x=free("integer", 9, max_increase=2, direction="up"))
        result = self.audited(real, 0, 7)
        X = result.table
        expected = listed(real, X, [X + 1, X + 2], cutoff=0.7)
        assert expected == ["no_recourse", "recourse"]
        line = result.cutoff_curve([0.7]).loc[0.7]
        assert line[["no_recourse", "recourse"]].tolist() == [1, 1]


def test_a_wrap_around_in_a_fixed_column_leaves_no_region(misread):
    X = pd.DataFrame({"x": 0, "age": [0, 1000]})
    real = behind(lambda t: t % 900, X, x=0.01, age=0.001)
    misread(real[1], real[0])
    regions = audit(real, X, action_set(x=free("integer", 1)), approve=RULE).regions()
    assert not regions
    assert "turns between the breakpoints of 'age'" in regions.note


def test_a_difference_at_a_best_score_withdraws_the_proofs():
    real = tree(lambda t: t.x / 8, x=range(4))
    result = audit(real, pd.DataFrame({"x": [0]}), action_set(x=free("integer", 3)), approve=RULE)
    real.tree_.value[real.tree_.value == 3 / 8] = 1.0
    with pytest.raises(ProofError, match="proofs are withdrawn"):
        result.best_scores()
