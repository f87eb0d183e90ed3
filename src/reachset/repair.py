"""`RepairedClassifier`: refit a model so that it locks out fewer people, and approves as many.

Each round audits the training rows, adds examples that say "this move earns approval" for those
who are locked out, and fits again. Exact audits of held-out rows then choose among the fits.
"""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, check_random_state

from reachset.arrays import Bools, Floats, Ints
from reachset.auditing import AuditResult, audit
from reachset.auditing.conversions import conversion_of
from reachset.auditing.input_checks import AuditInput
from reachset.auditing.refitting import bare_estimator
from reachset.binding.encoding import as_table, encode, locate
from reachset.errors import (
    DataError,
    ModelError,
    ReachsetError,
    ReachsetWarning,
    Unconvertible,
    abridged,
)
from reachset.reach.action_set import ActionSet
from reachset.reach.sets import Reach, randomly_moved
from reachset.readers.known import extends, package_of, require_understood, unknown_family
from reachset.readers.libraries import READERS, reader_of
from reachset.readers.steps import COLUMN_TRANSFORMER, DECLARED_STEPS, FEATURE_UNION
from reachset.readers.tracing import FUNCTION_TRANSFORMER, is_own
from reachset.readers.wrappers import WRAPPERS, unwrap

CAVEAT = (
    "A repair changes the model where there is little data, so the data cannot tell how those "
    "who act on its advice will repay."
)

_FIRST_WEIGHT = 0.1
"""Of an added point, against that of its row. It doubles each round."""
_WEIGHT_OF_STAYING = 0.5
"""Of the row itself as an unfavorable example, against that of its added point."""
_SAME_SHARE = 0.02
_LEAST_GAP = 1e-6
"""Between scores that a cut-off may part, so that no rounding changes who is approved."""
_BOOTSTRAP_FITS = 10
_STANDARD_ERRORS = 2.5
_NEGLIGIBLE_GAIN = 0.001
_RANDOM_ACTIONS = 1000
_EARLY_STOPPING = "early_stopping_rounds early_stopping_round early_stopping n_iter_no_change"
"""xgboost's and LightGBM's names for it."""


class RepairedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Refits an estimator so that fewer of those whom it denies are locked out.

    The data cannot tell how those who act on its advice will repay: see `advised_chance`.

    Args:
        estimator: A classifier or Pipeline that `audit` converts, and that takes sample weights
            and gives probabilities. It is cloned.
        actions: What people can do.
        favorable: The label that means approval.
        threshold: The unrepaired model approves when P(favorable) is at least this.
        max_auc_loss: How far the held-out AUC may fall below the unrepaired model's.
        min_chance: Teach no point to which the unrepaired model gives a lower P(favorable).
        rounds: The most times that examples are added.
        validation_fraction: The share of rows that judge the candidates, and that none learns from.
        threads: For the audits. By default, one per core.
        random_state: Seeds the split and the bootstrap. The estimator keeps its own seed.

    Attributes:
        estimator_: The chosen candidate, which needs nothing of reachset.
        threshold_: Its cut-off.
        frontier_: A line for each candidate, the unrepaired model first.
        cutoffs_: The same columns for the unrepaired model at lower cut-offs.
        held_out_: The positions in X of the rows on which both were measured.
        notes_: Why some rounds gave no candidate.
    """

    def __init__(
        self,
        estimator: Any,
        actions: ActionSet,
        *,
        favorable: Any,
        threshold: float = 0.5,
        max_auc_loss: float = 0.005,
        min_chance: float | None = None,
        rounds: int = 8,
        validation_fraction: float = 0.2,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.actions = actions
        self.favorable = favorable
        self.threshold = threshold
        self.max_auc_loss = max_auc_loss
        self.min_chance = min_chance
        self.rounds = rounds
        self.validation_fraction = validation_fraction
        self.threads = threads
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` acts in fitting. The frontier counts every row once."""
        self._check_settings()
        X, random = as_table(X), check_random_state(self.random_state)
        locate(self.actions.spec, X)
        labels, weights = _labels(y, X, self.favorable), _weights(sample_weight, X)
        kept, held = _split(labels, self.validation_fraction, random)
        model = _suitable_clone(self.estimator)

        training = _Training(model, X.iloc[kept], labels[kept], weights[kept])
        training.require_taken(X.iloc[held])
        unrepaired = _Candidate(training.fit(), self.favorable, self.threshold)
        reach = _converted_reach(unrepaired, training.rows, self.actions)
        judge = _Judge(self, unrepaired, X.iloc[held], labels[held] == self.favorable)
        candidates, lines = [unrepaired], [judge.line(unrepaired)]
        notes: list[str] = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ReachsetWarning)  # The first audit has given them.
            for candidate in self._repairs(training, reach, judge, random, notes):
                candidates.append(candidate)
                lines.append(judge.line(candidate))
            lowered = list(judge.lines_at_lower_cutoffs())

        frontier = pd.DataFrame(lines).rename_axis("candidate").reset_index()
        allowed = frontier[frontier["auc"] >= frontier["auc"][0] - self.max_auc_loss]
        best = int((allowed["no_recourse"] + allowed["unknown"]).idxmin())
        self.frontier_ = frontier.assign(chosen=frontier["candidate"] == best)
        cutoffs = pd.DataFrame(lowered, columns=[*lines[0]]).assign(candidate=0, chosen=False)
        self.cutoffs_ = cutoffs[self.frontier_.columns]
        self.estimator_, _, self.threshold_ = candidates[best]
        self.classes_, self.held_out_, self.notes_ = self.estimator_.classes_, held, tuple(notes)
        return self

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Those of `estimator_`, which the added examples leave uncalibrated."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The favorable label where its probability is at least `threshold_`."""
        chances = self.predict_proba(X).astype(float)
        at = list(self.classes_).index(self.favorable)
        return np.asarray(self.classes_)[np.where(chances[:, at] >= self.threshold_, at, 1 - at)]

    def _check_settings(self) -> None:
        if not isinstance(self.actions, ActionSet):
            raise ReachsetError(f"actions is a {type(self.actions).__name__}. Give an ActionSet.")
        optional = () if self.min_chance is None else ("min_chance",)
        for name in ("threshold", "max_auc_loss", "validation_fraction", *optional):
            if not isinstance(value := getattr(self, name), Real) or not 0 <= float(value) <= 1:
                raise ReachsetError(f"{name} is {value!r}. Give a number from 0 to 1.")
        if not isinstance(self.rounds, Integral) or self.rounds < 1:
            raise ReachsetError(f"rounds is {self.rounds!r}. Give a whole number of at least 1.")

    def _repairs(
        self, training: "_Training", reach: Reach, judge: "_Judge", random: Any, notes: list[str]
    ) -> Iterator["_Candidate"]:
        """Each round's fit, unless it is unfit to be a candidate. `notes` is told of those."""
        latest = unrepaired = judge.unrepaired
        moves, chances = None, unrepaired.chances(training.rows)
        for number in range(1, self.rounds + 1):
            result = judge.audit(latest, training.rows)
            locked = np.flatnonzero(result.verdicts["verdict"] == "no_recourse")
            if not len(locked):
                return
            moves = moves or _Moves(unrepaired, training, reach, random)
            ends = moves.helpful_part(locked, result.closest_points())
            reached = unrepaired.chances(ends)
            # In another batch, a row that has not moved at all may score a last digit higher.
            rises = reached > chances[locked] + _LEAST_GAP
            taught = rises & (reached >= (self.min_chance or 0))
            if not taught.any():
                notes.append(
                    f"Round {number} had nothing to teach: no training row that is locked out has "
                    "a move that clearly helps"
                    + (" and reaches min_chance." if self.min_chance else ".")
                )
                return
            weight = _FIRST_WEIGHT * 2 ** (number - 1)
            training.add(locked[taught], ends[taught], self.favorable, weight)
            latest = judge.at_same_share(latest._replace(model=training.fit()))
            if fault := moves.fault(latest) or judge.fault(latest):
                notes.append(f"Round {number} gave no candidate: {fault}.")
            else:
                yield latest


class _Candidate(NamedTuple):
    model: Any
    favorable: Any
    cutoff: float

    def chances(self, table: pd.DataFrame) -> Floats:
        at = list(self.model.classes_).index(self.favorable)
        # A step may write into what it is given.
        return np.asarray(self.model.predict_proba(table.copy())[:, at], dtype=float)


class _Training:
    """The examples so far. A pipeline's steps are fitted once, on the real rows alone."""

    def __init__(self, model: Any, rows: pd.DataFrame, labels: NDArray[Any], weights: Floats):
        self.rows, self._model, self._labels, self._weights = rows, model, labels, weights
        steps = [*_steps_of(model)[:-1], "passthrough"]
        self._preprocessing = Pipeline([(str(at), step) for at, step in enumerate(steps)])
        with _as_model_error("the pipeline's steps cannot be fitted to X"):
            self._inputs = self._preprocessing.fit_transform(rows.copy(), labels)

    def require_taken(self, held_out: pd.DataFrame) -> None:
        with _as_model_error(
            "the pipeline's steps, fitted without the held-out rows, cannot take those. If only "
            "they have some rare label, merge it with another, or set the encoder's handle_unknown"
        ):
            self._preprocessing.transform(held_out.copy())

    def fit(self, random: Any = None) -> Any:
        """With `random`, a draw of the Bayesian bootstrap."""
        model, weights = deepcopy(self._model), self._weights
        if random is not None:
            weights = weights * random.exponential(size=len(weights))
        with _as_model_error("the estimator cannot be fitted to X, y and sample weights alone"):
            _steps_of(model)[-1].fit(self._inputs, self._labels, sample_weight=weights)
        return model

    def add(self, rows: Ints, ends: pd.DataFrame, favorable: Any, weight: float) -> None:
        """Favorable ends alone would teach that such people are good risks, even if they stay."""
        two = np.unique(self._labels)
        good, bad = two if two[0] == favorable else two[::-1]
        weights = weight * self._weights[rows]
        self._labels = np.append(self._labels, np.array([good, bad], two.dtype).repeat(len(rows)))
        self._weights = np.concatenate([self._weights, weights, _WEIGHT_OF_STAYING * weights])
        added = (self._preprocessing.transform(one.copy()) for one in (ends, self.rows.iloc[rows]))
        self._inputs = _stacked([self._inputs, *added])


@contextmanager
def _as_model_error(fault: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ModelError(f"{fault}. It raised {type(error).__name__}: {error}") from error


def _steps_of(model: Any) -> list[Any]:
    """Unlike `unwrap`, it leaves a frozen step shut, so that fitting does not touch it."""
    if not isinstance(model, Pipeline):
        return [model]
    return [inner for _, step in model.steps for inner in _steps_of(step)]


def _stacked(parts: list[Any]) -> Any:
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


class _Moves:
    """What the data says of each move: a feature going up or down, or from one label to another.

    A move's gain is its mean effect, when made alone, on the chances of denied rows. The moves are
    taken from random actions, so side effects and formulas count too.
    """

    def __init__(
        self, unrepaired: _Candidate, training: _Training, reach: Reach, random: Any
    ) -> None:
        self._reach, self._columns = reach, training.rows.columns
        denied = reach.valid & (unrepaired.chances(training.rows) < unrepaired.cutoff)
        rows = random.choice(np.flatnonzero(denied), _RANDOM_ACTIONS)
        ends = randomly_moved(reach, rows, reach.starts[rows])
        self._action, column, self._names = self._made(rows, ends)
        alone = reach.starts[rows[self._action]]
        alone[np.arange(len(alone)), column] = ends[self._action, column]
        self._before, self._after = training.rows.iloc[rows], self._frame(rows[self._action], alone)

        refits = (unrepaired._replace(model=training.fit(random)) for _ in range(_BOOTSTRAP_FITS))
        noise = _STANDARD_ERRORS * pd.concat(map(self._gains, refits), axis=1).std(axis=1)
        gains = self._gains(unrepaired)
        self._helps = gains > noise
        self._most = (gains + noise).clip(lower=0)

    def helpful_part(self, rows: Ints, ends: pd.DataFrame) -> pd.DataFrame:
        """The end points of these rows, with every move undone that does not clearly help."""
        points, wanted = self._reach.starts[rows], encode(self._reach.spec, ends)
        at, column, names = self._made(rows, wanted)
        helps = self._helps.reindex(names, fill_value=False).to_numpy(bool)
        points[at[helps], column[helps]] = wanted[at[helps], column[helps]]
        return self._frame(rows, points)

    def fault(self, candidate: _Candidate) -> str:
        """How it goes against the data, or ""."""
        gains = self._gains(candidate)
        if len(wrong := gains.index[~self._helps & (gains > self._most + _NEGLIGIBLE_GAIN)]):
            return f"it rewards {wrong[0]} more than the data bears out"
        if len(wrong := gains.index[self._helps & (gains < -_NEGLIGIBLE_GAIN)]):
            return f"it penalises {wrong[0]}, which the data says helps"
        return ""

    def _made(self, rows: Ints, ends: Floats) -> tuple[Ints, Ints, list[str]]:
        """For each cell that changes: its place in `rows`, its feature, and the move's name."""
        spec, starts = self._reach.spec, self._reach.starts[rows]

        def name(column: int, start: float, end: float) -> str:
            if labels := spec.feature_at(column).values:
                way = f"from {labels[int(start)]!r} to {labels[int(end)]!r}"
                return f"changing {spec.names[column]!r} {way}"
            return f"{'raising' if end > start else 'lowering'} {spec.names[column]!r}"

        at, column = np.nonzero(np.abs(ends - starts) > 0)
        return at, column, list(map(name, column.tolist(), starts[at, column], ends[at, column]))

    def _gains(self, candidate: _Candidate) -> "pd.Series[float]":
        if not self._names:
            return pd.Series(dtype=float)
        gains = candidate.chances(self._after) - candidate.chances(self._before)[self._action]
        return pd.Series(gains).groupby(np.array(self._names)).mean()

    def _frame(self, rows: Ints, points: Floats) -> pd.DataFrame:
        return self._reach.decoder.frame(rows, points)[self._columns]


class _Judge:
    """Sets cut-offs and measures candidates, on the held-out rows."""

    def __init__(
        self, settings: RepairedClassifier, unrepaired: _Candidate, rows: pd.DataFrame, good: Bools
    ) -> None:
        self.unrepaired, self._rows, self._good = unrepaired, rows, good
        self._audit = partial(audit, actions=settings.actions, threads=settings.threads)
        self._share = self._share_approved(unrepaired)

    def audit(self, candidate: _Candidate, rows: pd.DataFrame) -> AuditResult:
        model, favorable, cutoff = candidate
        return self._audit(model, rows, favorable=favorable, threshold=cutoff)

    def line(self, candidate: _Candidate) -> dict[str, Any]:
        result, chances = self.audit(candidate, self._rows), candidate.chances(self._rows)
        approved, counts = chances >= candidate.cutoff, result.summary()
        costs = result.verdicts.loc[result.verdicts["verdict"] == "recourse", "cost"]
        ends = result.counterfactuals[self._rows.columns]
        return {
            "threshold": candidate.cutoff,
            "auc": roc_auc_score(self._good, chances),
            "approved_share": approved.mean(),
            "bad_rate": 1 - self._good[approved].mean() if approved.any() else np.nan,
            **{name: counts[name].item() for name in ("denied", "no_recourse", "unknown")},
            "median_cost": costs.median() if len(ends) else np.nan,
            "advised_chance": self.unrepaired.chances(ends).mean() if len(ends) else np.nan,
        }

    def at_same_share(self, candidate: _Candidate) -> _Candidate:
        return candidate._replace(cutoff=_cutoff(candidate.chances(self._rows), self._share))

    def fault(self, candidate: _Candidate) -> str:
        """Why its line would not compare with the others, or ""."""
        if abs((share := self._share_approved(candidate)) - self._share) <= _SAME_SHARE:
            return ""
        return f"its scores tie, so the nearest cut-off approves {share:.1%}, not {self._share:.1%}"

    def lines_at_lower_cutoffs(self) -> Iterator[dict[str, Any]]:
        """The unrepaired model's, approving a tenth more of the denied until none is locked out."""
        chances = self.unrepaired.chances(self._rows)
        cutoffs = {_cutoff(chances, share) for share in np.linspace(self._share, 1, 11)[1:-1]}
        for cutoff in sorted(cutoffs, reverse=True):
            if (chances >= cutoff).mean() > self._share:
                yield (line := self.line(self.unrepaired._replace(cutoff=cutoff)))
                if not line["no_recourse"] + line["unknown"]:
                    return

    def _share_approved(self, candidate: _Candidate) -> float:
        return float((candidate.chances(self._rows) >= candidate.cutoff).mean())


def _cutoff(chances: Floats, share: float) -> float:
    """Halfway between the two scores where the share approved is nearest to this."""
    scores = np.concatenate([[0], np.sort(chances), [1]])
    cutoffs = np.append((scores[:-1] + scores[1:])[np.diff(scores) > _LEAST_GAP] / 2, 0)
    shares = 1 - scores[1:-1].searchsorted(cutoffs) / len(chances)
    return float(cutoffs[np.abs(shares - share).argmin()])


def _one_per_row(name: str, given: Any, X: pd.DataFrame) -> NDArray[Any]:
    values = np.asarray(given)
    if values.shape not in ((len(X),), (len(X), 1)):
        raise DataError(
            f"{name} has shape {values.shape}. Give one for each of X's {len(X):,} rows."
        )
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else X.index
    if not index.equals(X.index) and set(index) == set(X.index):
        raise DataError(f"{name} has X's index in another order. Give {name}.loc[X.index].")
    if (blanks := pd.isna(values)).any():
        raise DataError(f"{name} is missing in {blanks.sum():,} rows. Leave those rows out.")
    return values.ravel()


def _labels(y: Any, X: pd.DataFrame, favorable: Any) -> NDArray[Any]:
    labels = pd.Series(_one_per_row("y", y, X)).infer_objects().to_numpy()
    found = pd.unique(labels).tolist()
    shown = abridged(map(repr, found), 5)
    if len(found) != 2 or isinstance(found[0], str) != isinstance(found[1], str):
        raise DataError(f"y holds the labels {shown}. A repair needs two, of one kind.")
    if np.ndim(favorable) or favorable not in found:
        raise DataError(f"the favorable label {favorable!r} is not among y's labels: {shown}.")
    return labels


def _weights(sample_weight: Any, X: pd.DataFrame) -> Floats:
    if sample_weight is None:
        return np.ones(len(X))
    weights = _one_per_row("sample_weight", sample_weight, X)
    if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("sample_weight must hold finite numbers that are not negative.")
    return weights.astype(float)


def _split(labels: NDArray[Any], fraction: float, random: Any) -> tuple[Ints, Ints]:
    """The positions of the rows to train on, and of those to hold out."""
    rarer = pd.Series(labels).value_counts().min()
    if rarer * min(fraction, 1 - fraction) < 1:
        raise DataError(
            f"y has its rarer label in {rarer:,} rows, too few to hold out a share of {fraction:g} "
            "and train on the rest. Give more rows, or another validation_fraction."
        )
    rows = np.arange(len(labels))
    kept, held = train_test_split(rows, test_size=fraction, stratify=labels, random_state=random)
    return np.sort(kept), np.sort(held)


def why_not_repairable(fitted: Any) -> str:
    """Why the estimator in a fitted model cannot be refitted, or "" if nothing shows that."""
    try:
        _suitable_clone(bare_estimator(fitted))
    except (ModelError, AttributeError, RuntimeError, TypeError) as error:  # `clone`'s too.
        return str(error)
    return "" if len(getattr(fitted, "classes_", ())) == 2 else "A repair needs two labels."


def _suitable_clone(estimator: Any) -> Any:
    """Refuses all that classes and settings can show, so that nothing is fitted in vain."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ModelError(f"{estimator!r} cannot be fitted again. Give a scikit-learn estimator.")
    model = clone(estimator)
    *steps, last = _steps_of(model)
    known = [COLUMN_TRANSFORMER, FEATURE_UNION, FUNCTION_TRANSFORMER]
    known += [step.knows for reader in READERS for step in reader.steps]
    try:
        for step in (inner for outer in steps for inner in unwrap(outer).steps):
            if hasattr(step, "fit_resample"):
                raise ModelError(f"sample weights cannot pass through {type(step).__name__}.")
            if type(step) in DECLARED_STEPS:
                continue
            if any(one.covers(step) for one in known):
                require_understood(step, *known)
            elif not is_own(step):  # The user's own code can be traced only once it is fitted.
                raise Unconvertible(f"the step {type(step).__name__} is not a known one")
        _require_suitable(last)
    except Unconvertible as reason:
        raise _not_converted(reason) from None
    if not hasattr(last, "predict_proba"):
        raise ModelError(
            f"this {type(last).__name__} gives no probabilities, which a repair needs. "
            "Put a classifier that has none in a CalibratedClassifierCV."
        )
    return model


def _require_suitable(estimator: Any) -> None:
    """It is of a family that is converted, and takes sample weights. So do its members."""
    name, reader = type(estimator).__name__, reader_of(estimator)
    if isinstance(estimator, Pipeline) or any(
        extends(estimator, "sklearn", kind)
        for kind in ("FrozenEstimator", "BaseThresholdClassifier")
    ):
        raise ModelError(
            f"sample weights cannot pass through this {name}. Give the model inside it."
        )
    if any(wrapper.covers(estimator) for wrapper in WRAPPERS):
        named = getattr(estimator, "estimators", None) or [("", estimator.estimator)]
        for _, member in named:
            if member not in (None, "drop"):
                _require_suitable(member)
    elif reader.read is None:
        raise unknown_family(estimator)
    elif reader.knows:
        require_understood(estimator, *reader.knows)
    takes = inspect.signature(estimator.fit).parameters.values()
    if not any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in takes):
        raise ModelError(f"{name}.fit takes no sample_weight, which a repair needs.")
    if any(package_of(kind) in ("xgboost", "lightgbm") for kind in type(estimator).__mro__):
        for setting in filter(estimator.get_params().get, _EARLY_STOPPING.split()):
            raise ModelError(
                f"this {name} stops early on an eval_set, which a repair does not have. Set "
                f"{setting}=None, and n_estimators to the number of rounds that it kept."
            )


def _converted_reach(unrepaired: _Candidate, rows: pd.DataFrame, actions: ActionSet) -> Reach:
    """What these rows can reach, once it is seen that the fitted model is converted there."""
    model, favorable, cutoff = unrepaired
    table = AuditInput.of(model, rows, actions, favorable=favorable, threshold=cutoff)
    try:
        conversion_of(
            table.binding.predictor, table.reach, np.flatnonzero(table.reach.valid), "auto"
        )
    except Unconvertible as reason:
        raise _not_converted(reason) from None
    return table.reach


def _not_converted(reason: Unconvertible) -> ModelError:
    return ModelError(f"A repair needs a model that audit converts, but {reason}.")
