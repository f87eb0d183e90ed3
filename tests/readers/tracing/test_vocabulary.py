"""A trace gives the real function's numbers, and what could differ is declined by its line."""

import copy
import logging
import math
import random
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import validation

from reachset.errors import Unconvertible
from reachset.expressions import Range, enclose, variables_of
from reachset.readers.mixing import columns_in
from reachset.readers.tracing import trace
from tests.readers.tracing.programs import compiled, table

pytestmark = pytest.mark.filterwarnings("ignore")
X = table(200).assign(home=np.resize(["own", "rent", None, "boat"], 200))
NUMBERS = 'X[["n", "x", "gap"]]'
HIGH = pd.Series({"gap": 2.5, "x": 1.0, "n": 3.5})
BANDS = pd.Series([0.5, 2, 3], pd.IntervalIndex.from_breaks([-1, 0.25, 1, 3]))
SEEN = []


def ratio(top, bottom, floor=1):
    return pd.concat([top, bottom.clip(lower=floor)], axis=1).pipe(
        lambda t: t.iloc[:, 0] / t.iloc[:, 1]
    )


def traced(step, rows):
    row, function = rows[:1], getattr(step, "func", None)
    return trace(step, row, columns_in(row), [False] * row.shape[1], function).outputs


def step_of(body, folder, **settings):
    names = {"logging": logging, "math": math, "random": random, "time": time, "ratio": ratio}
    names |= {"BANDS": BANDS, "HIGH": HIGH, "SEEN": SEEN, "log": logging.getLogger("features")}
    return FunctionTransformer(compiled(body.split("; "), folder, names), **settings)


def assert_same_numbers(step, rows):
    """In one batch and row by row, since pandas chooses dtypes by the batch."""
    outputs, known = traced(step, rows), {}
    for variable in variables_of(outputs):
        cells = pd.DataFrame(rows).iloc[:, variable.key.position]
        cells = variable.key.of_cells(cells) if variable.key.of_cells else cells
        known[variable] = Range.of(cells.to_numpy(float, na_value=np.nan))
    ranges = enclose(outputs, known)
    for some in [slice(None), *(slice(k, k + 1) for k in range(4))]:
        real = pd.DataFrame(step.transform(rows[some].copy()))
        assert real.shape[1] == len(ranges)
        for (name, cells), found in zip(real.items(), ranges, strict=True):
            found = Range._make(np.broadcast_to(field, len(rows))[some] for field in found)
            values = cells.to_numpy(float, na_value=np.nan)
            assert found.holds(values).all(), name
            assert np.allclose(*(end[np.isfinite(values)] for end in found[:2]), 1e-4, 1e-9), name


COLUMNS = """
X.x / (1 + X["n"]) - 2 ** X.n * X.gap ** 2 + math.log(2)
X.x.div(X.n).sub(1).mul(X.gap).abs().pow(0.5) + -X.x // 2
(X.small * 0.1 + X.n) * (X.small > 0.1) + (X.small / 3).round(2)
((X.x >= X.gap) & ~X.flag | X.n.between(1, 3, inclusive="left")).astype(int)
ratio(X.x, X.gap, floor=0.5)
X.n.clip(1.5, 4).astype(int) + X.gap.clip(3, 1) + X.x.clip(X.gap, X.n)
X.gap.fillna(X.x).where(X.n > 1) + X.n.mask(X.gap.isna(), 0.5) + pd.notnull(X.gap)
(X.x / X.n.replace(0, np.nan)).fillna(-1) + (X.x / X.n).replace([np.inf, -np.inf], 7)
X.n.replace({1: 2, 2: 1}) + np.nan_to_num(X.gap / X.n, posinf=9, neginf=-9)
np.where(X.gap > 1, X.small, 0.1) + np.select([X.n < 1, X.x < 1], [X.x, 2], default=X.gap)
X.home.map({"own": 2, "rent": 1}).fillna(0) * X.x + X.home.isin(["boat"]) + (X.home != "own")
X.home.fillna("rent").replace({"boat": "own"}).eq("own") * 1 + X.home.isna()
X.n.map({0: 5, 2: 0.5}) + (X.n + 1).isin([1, 3]) + X.flag.map({True: 3, False: 4})
X.x.map(BANDS).fillna(0) + X.n.map(BANDS.to_dict()) + X.n.abs().apply(np.sqrt)
pd.cut(X.x * X.n, [-1, 0, 2, np.inf], labels=False, right=False)
pd.cut(X.small, [0, 0.1, 2], labels=[7, 3], include_lowest=True).astype(float)
pd.cut(X.n, [0, 2, 9], labels=["few", "many"]) == "few"
X[["n", "x", "gap"]].sum(axis=1) + X[["n", "gap"]].mean(axis=1) + X[["x", "gap"]].max(axis=1)
np.min(X[["x", "gap"]].to_numpy(), axis=1) + X[["x", "gap"]].isna().any(axis=1)
(X[["n", "x"]] > 1).sum(axis=1) + np.maximum(pd.to_numeric(X.n), X.gap.values)
np.log1p(X.n.astype("float32")) + pd.Series(2, index=X.index)
X.x if isinstance(X, pd.DataFrame) and hasattr(X, "iloc") and "x" in X else X.n
X.x if isinstance(X.values, pd.DataFrame) or X.n.dtype == float or X.shape[1] < 2 else X.n
""".strip().splitlines()

TABLES = f"""
X = X.drop(columns="home").rename(columns=str.upper); return X.assign(a=lambda t: t.N * 2, b=1)
return {NUMBERS}.clip(upper=HIGH, axis=1) - HIGH[["n", "x", "gap"]]
return {NUMBERS}.div(X.n, axis=0).fillna({{"gap": 0}}) * [1, 2, 3]
return np.clip({NUMBERS}.values, [0, 1, 2], 3)[:, ::-1]
return X.select_dtypes("number").filter(regex="^[nx]").astype({{"n": float}}).add_prefix("raw_")
X = {NUMBERS}.copy(); X.loc[X.x > 1, "gap"] = 0; X.loc[X.n > 2, "new"] = X.x; return X
X = {NUMBERS}.copy(); low = X.x < 1; X.loc[low, "gap"] = X.loc[low, "x"] * 2; return X
X = {NUMBERS}.copy(); X[X > 2] = 2; X.iloc[:, 1] = X.n * 0.5; X["n"] += 1; return X
X = {NUMBERS}.copy(); X.iloc[:, 1:] = X[["gap", "x"]] * 2; return X
X = X[["n"]].join(X.x * 2); X.insert(0, "one", 1); logging.warning("at work"); return X
X["r"] = X.pop("x") / 2; del X["home"]; X.insert(0, "s", X.r); X.fillna(0, inplace=True); return X
X.drop(["home"], axis=1, inplace=True); X.columns = list("abcde"); X.a = X.b; return X
A = X[["n"]].to_numpy().copy(); A[:, 0] = X.x; A[A < 0] = 9; A *= 2; return A
A = np.asarray({NUMBERS}, dtype="float32"); return np.c_[A, A[:, 0] / A[:, 1], X.flag]
return np.hstack([np.column_stack([X.n, X.small]), X.x.values.reshape(-1, 1)])
return pd.DataFrame(np.log({NUMBERS}.values), columns=list("abc"), index=X.index).assign(d=X.x)
out = pd.DataFrame(); out["a"] = X.x; out[["b", "c"]] = X[["n", "gap"]] * 2; return out
import pandas; log.info("at work"); return pandas.DataFrame({{"a": X.x, "b": X.values[:, 0]}})
with np.errstate(all="ignore"): return (1 / X.n).to_frame()
""".strip().splitlines()


@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_is_traced_exactly(column, tmp_path):
    assert_same_numbers(step_of(f'return X[["n"]].assign(new={column})', tmp_path), X)


@pytest.mark.parametrize("body", TABLES)
def test_a_table_is_traced_exactly(body, tmp_path):
    assert_same_numbers(step_of(body, tmp_path), X)


def test_a_function_gets_its_settings():
    def scaled(A, by):
        return A[:, 1:] * by if isinstance(A, np.ndarray) else A

    rows = X[["n", "x", "small"]]
    assert_same_numbers(
        FunctionTransformer(scaled, kw_args={"by": 3}, validate=True).fit(rows), rows
    )


def test_a_set_of_names_keeps_its_order():
    names = set(range(100))
    for name in set(range(100)) - {1, 8}:
        names.remove(name)  # It stays large. In a new set, 8 would come before 1.
    rows = pd.DataFrame(np.arange(45.0).reshape(5, 9))
    assert_same_numbers(FunctionTransformer(lambda X: X[list(names)]), rows)


def test_nullable_columns_take_arithmetic_but_no_tests(tmp_path):
    rows = X[["n", "gap"]].convert_dtypes()
    assert_same_numbers(step_of("return np.log1p(X * 2).astype(float).fillna(0)", tmp_path), rows)
    with pytest.raises(Unconvertible, match=r"dtype Float64 .* astype\(float\)"):
        traced(step_of("return X.assign(a=X.gap > 1)", tmp_path), rows)


DECLINED = """
X["a"] = X.x - X.x.mean()  # across rows
X["a"] = X.x.rank()  # rank
X["a"] = X.x.shift()  # shift
X["a"] = X.x / len(X)  # across rows
X["a"] = X.x / X.shape[0]  # across rows
X["a"] = X.x if X.shape[0] > 1 else 0  # across rows
X["a"] = X.n.isin(X.index)  # across rows
X["a"] = X.x - X.x.iloc[0]  # across rows
X["a"] = pd.Series(X.x.values)  # across rows
X["a"] = X.x + pd.Series(X.x.values)  # across rows
X["a"] = X.x.values[::-1]  # across rows
X["a"] = X.x.values[..., :1000]  # across rows
X["a"] = X.x[X.n > 1]  # across rows
X["a"] = np.sum(X[["n", "x"]].values)  # across rows
X["a"] = np.maximum.accumulate(X.x)  # cell by cell
X["a"] = pd.cut(X.x, 4, labels=False)  # list of edges
X["a"] = X.x.apply(lambda value: value)  # np.where
X["a"] = X.x.fillna(HIGH)  # across rows
X["a"] = 1 if (X.x > 0).all(axis=None) else 0  # across rows
X["a"] = max(X.x, 0)  # branches on the data
X["a"] = X.x if type(X) is pd.DataFrame else 0  # type
X["a"] = X.x if X.__class__ is pd.DataFrame else 0  # isinstance
X["a"] = X.x if "nan" in str(X) else 0  # branches on the data
X["a"] = X.x * random.random()  # random
X["a"] = X.x + np.random.rand()  # rand
X["a"] = X.x * (time.time() > 0)  # time
X["a"] = X.x if X.n.clip(0, 2.5).dtype == int else 0  # depends on the rows
X["a"] = X.n.astype("int8").where(X.flag) * 100  # another dtype
X["a"] = X.x.add(X.gap, fill_value=0)  # fill_value
X["a"] = X.values[:, 0] / 2  # dtype object
X["a"] = np.sin(X.x)  # sin
X = X[:1000]  # across rows
X = X.drop([0], errors="ignore")  # across rows
X = X.reset_index()  # across rows
X = X.reset_index(drop=True); a = X.x[X.flag].reset_index(drop=True)  # across rows
X = X.dropna()  # dropna
X = pd.get_dummies(X)  # get_dummies
X = X.loc[:, lambda t: t.max() > 1]  # used as a key
X = X.n.clip(0, 2.5).to_frame().select_dtypes(int)  # depends on the rows
x = X.x; x[x < 0] = 0  # view
X.gap.fillna(0, inplace=True)  # view
A = X.n.clip(0, 2.5).to_numpy().copy(); A[:] = X.x  # integers or floats
global count; count = 1  # sets count
""".strip().splitlines()


@pytest.mark.parametrize("line", DECLINED)
def test_the_note_names_the_line_that_is_declined(line, tmp_path):
    body, reason = line.split("  # ")
    lines = body.split("; ")
    with pytest.raises(Unconvertible) as refusal:
        traced(step_of(f"{body}; return X", tmp_path), X)
    place, _, why = str(refusal.value).partition("`): ")
    assert place.endswith(f"at features.py, line {len(lines) + 1} (`{lines[-1]}")
    assert reason in why


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("try: return X.astype(int); except Exception: return X", "line 3.*`try`"),
        ('x = X.x.values; X.loc[X.flag, "x"] = 0; return X.assign(a=x)', "line 3.*view"),
        ('x = X.x.fillna(0).values; X.loc[X.flag, "x"] = 0; return X.assign(a=x)', "line 3.*view"),
        ("return X[X.n > 0]", "across rows"),
        ("return X.n", "2-D"),
        ("SEEN.append(1); return X", "outlasts the call"),
        ('HIGH["n"] += 1; return X', "outlasts the call"),
    ],
)
def test_a_whole_function_is_declined(body, reason, tmp_path):
    with pytest.raises(Unconvertible, match=reason):
        traced(step_of(body, tmp_path), X)
    assert (SEEN, HIGH["n"]) == ([], 3.5)


class Centred(TransformerMixin, BaseEstimator):
    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, X, y=None):
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        self.means_, self.calls_, self.scaler_ = (
            X.mean().to_numpy().copy(),
            [],
            StandardScaler().fit(X),
        )
        return self

    @property
    def width(self):
        return len(self.means_)

    @staticmethod
    def _doubled(A):
        return np.hstack([A, A * 2])

    def transform(self, X):
        validation.check_is_fitted(self)
        if self.fault == "sets last_":
            self.last_ = X
        elif self.fault == "outlasts":
            self.calls_.append(1)
        elif self.fault == "read-only":
            self.means_ += 1
        elif self.fault == "partial_fit":
            self.scaler_.partial_fit(X)
        if hasattr(validation, "validate_data"):
            X = validation.validate_data(self, X, reset=False)
        return self._doubled((np.asarray(X) - self.means_) / self.width)


def test_a_transformer_is_traced_through_its_own_methods():
    assert_same_numbers(Centred().fit(X[["n", "x"]]), X[["n", "x"]])


@pytest.mark.parametrize("fault", ["sets last_", "outlasts", "read-only", "partial_fit"])
def test_a_transformer_that_changes_itself_is_declined_and_unchanged(fault):
    step = Centred(fault).fit(X[["n", "x"]])
    before = copy.deepcopy(step)
    with pytest.raises(Unconvertible, match=f"Centred .* test_vocabulary.py.*: .*{fault}"):
        traced(step, X[["n", "x"]])
    assert vars(step).keys() == vars(before).keys()
    assert (step.calls_, step.scaler_.n_samples_seen_) == ([], len(X))
    assert (step.means_ == before.means_).all()
