"""What `audit` returns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reachset.actions.checker import Subject
from reachset.approval import KnockOut
from reachset.arrays import Bools, Floats, Ints
from reachset.auditing import alternatives, causes, reason_codes, responsiveness, summary
from reachset.auditing.cutoffs import cutoff_curve
from reachset.auditing.description import Description, describe
from reachset.auditing.outcomes import aligned_outcome
from reachset.auditing.run import Run
from reachset.auditing.scores import Scores, handicaps
from reachset.auditing.summary import disparity
from reachset.auditing.verdicts import APPROVED, NO_RECOURSE, RECOURSE, UNKNOWN, VERDICTS
from reachset.binding.encoding import as_table, with_starts
from reachset.errors import DataError, Misread, ModelError, ProofError, ReachsetError
from reachset.reach.action_set import ActionSet
from reachset.regions import Regions, proved_regions
from reachset.search.problem import Problem

Positions: TypeAlias = Sequence[int] | Ints | None

_VALID_DENIED = [RECOURSE, NO_RECOURSE, UNKNOWN]
_UNCOUNTED = "The time limit was reached before every reachable set was counted."


class AuditResult:
    """Verdicts and actions, and explanations that are worked out when asked for.

    Each explanation is a further search. Its `rows`, positions counted from 0, keep it to some
    of the people, and its `budget` lowers the audit's. A time limit in seconds starts anew for
    each; a `Clock` runs on.
    """

    def __init__(self, actions: ActionSet, run: Run) -> None:
        self.actions = actions
        self.table = run.problem.reach.table
        """The rows that were audited."""
        sizes = run.problem.reach.sizes(stop=run.clock.is_up)
        cut_short = run.clock.is_up() and sizes[run.problem.reach.valid].isna().any()
        self.notes = (*run.notes, _UNCOUNTED) if cut_short else run.notes
        """Remarks on the whole audit, such as why no fast engine ran."""
        self.warnings = run.warnings
        """Those of the notes that are doubts about the input."""
        self.approval = run.problem.predictor.approval.words
        """What counted as approval, in words."""
        self.model_size = run.problem.margin.size if run.problem.margin else np.inf
        """Roughly what one step of a search costs, in nodes of trees."""
        self.model_columns = run.problem.predictor.feed.columns
        """Those that the model is shown."""
        self._run = run
        self._codes = run.verdicts.code[run.entry]
        found, entry = run.verdicts, run.entry
        columns = {
            "verdict": np.array(VERDICTS, dtype=object)[self._codes],
            "reachable": sizes.to_numpy(),
            "cost": found.cost[entry],
            "engine": found.engine[entry],
            "note": found.note[entry],
            "least_cost": found.least[entry],
            "cost_bound": found.cost_bound[entry],
        }
        self.verdicts = pd.DataFrame(columns, index=self.table.index)
        """Indexed like the data: verdict, reachable, cost, engine, note, least_cost, cost_bound."""

    @cached_property
    def counterfactuals(self) -> pd.DataFrame:
        """An approved end point for each row with recourse, in the data's columns."""
        rows = np.flatnonzero(self._codes == RECOURSE)
        ends = self._run.problem.reach.decoder.frame(rows, self._ends(rows))
        return ends.set_axis(self.table.index[rows])

    @cached_property
    def reasons(self) -> "pd.Series[Any]":
        """The `Reason` that each searched row's note begins with, or None."""
        return pd.Series(self._run.verdicts.reason[self._run.entry], self.table.index, object)

    def broken_rule(self, row: int) -> Subject | None:
        """The feature or constraint that the row at this position breaks by itself, if any."""
        return self._run.problem.reach.broken_rule(row)

    @property
    def knockouts(self) -> tuple[KnockOut, ...]:
        """The approval rules that are about a column."""
        return self._run.problem.predictor.approval.knockouts

    def summary(self, by: "Hashable | pd.Series[Any] | None" = None) -> pd.DataFrame:
        """Counts and the no-recourse rate: one line "all", or one per group.

        `by` is a column of the data or a Series with a group for each row. The rate is a range,
        from counting no `unknown` or `invalid` row to counting all; Wilson's 95% limits widen it.
        """
        if by is None:
            counts = np.bincount(self._codes, minlength=len(VERDICTS))
            return summary.with_rates(pd.DataFrame([counts], ["all"], VERDICTS))
        return summary.summarise(self._codes, summary.groups_of(self.table, by))

    def disparity(
        self, by: "Hashable | pd.Series[Any]", reference: Hashable | None = None
    ) -> pd.DataFrame:
        """Each group's `locked_out_share` of its applicants, against the `reference` group's.

        That is by default the group with most rows, and is in `attrs["reference"]`. `p_value` is
        Fisher's two-sided test, and `p_adjusted` Holm's correction. Columns that end in `_high`
        count the `unknown` and `invalid` rows of every group as locked out too.
        """
        costs = self._run.verdicts.cost[self._run.entry]
        return disparity(self._codes, costs, summary.groups_of(self.table, by), reference)

    def options(self, k: int = 3, rows: Positions = None) -> pd.DataFrame:
        """Up to `k` approved end points for each row with recourse, cheapest first.

        None acts on all the features that an earlier one does. The index is the data's, and
        `option`, from 1.
        """
        if not isinstance(k, int | np.integer) or not 1 <= k <= alternatives.MOST_OPTIONS:
            raise ReachsetError(
                f"k is {k!r}. Give a whole number from 1 to {alternatives.MOST_OPTIONS}."
            )
        chosen, distinct, kinds = self._rows_with([RECOURSE], rows)
        with self._timed(None) as problem:
            as_audited = replace(problem, engine=self._run.problem.engine)
            ways = alternatives.ways_to_approval(as_audited, distinct, self._ends(distinct), k)
        owners = chosen.repeat([len(ways[kind]) for kind in kinds])
        points = [way.point for kind in kinds for way in ways[kind]]
        table = problem.reach.decoder.frame(
            owners, np.reshape(points, (len(owners), len(self.actions.features)))
        )
        numbers = np.arange(len(owners)) - owners.searchsorted(owners) + 1
        option = pd.Index(numbers, name="option")
        return table.set_axis(self.table.index[owners]).set_index(option, append=True)

    def best_scores(self, *, rows: Positions = None, budget: int | None = None) -> pd.DataFrame:
        """For each locked-out row: its `score`, the `best_score` it can reach, and if `proved`.

        Scores are on the scale of the approval rule: `attrs["scale"]` names it, and
        `attrs["direction"]` is 1 if higher is better and -1 if lower is. Under `favorable` they
        are P(favorable) or else the decision function; NaN if the model gives neither. The best
        is over the points that pass the knock-outs, and is NaN if none does. Where a row has no
        cut-off it is NaN and not proved. `attrs["cutoff"]` is
        where approval starts, or None if no one number says so.
        """
        chosen, distinct, _ = self._rows_with([NO_RECOURSE], rows)
        found, at = self._scores, self._run.entry[chosen]
        with self._timed(budget) as problem:
            found.seek_best(problem, self._run.entry[distinct])
        columns = {"score": found.now[at], "best_score": found.best[at], "proved": found.proved[at]}
        return self._on_scale(pd.DataFrame(columns, index=self.table.index[chosen]))

    def closest_points(self, *, rows: Positions = None, budget: int | None = None) -> pd.DataFrame:
        """For each locked-out row, an end point with its best score, in the data's columns.

        It holds no needless change. A row without a best score stays where it is.
        """
        chosen, distinct, kinds = self._rows_with([NO_RECOURSE], rows)
        with self._timed(budget) as problem:
            points = self._scores.closest(problem, self._run.entry[distinct])
        return problem.reach.decoder.frame(chosen, points[kinds]).set_axis(self.table.index[chosen])

    def handicaps(
        self,
        *,
        rows: Positions = None,
        budget: int | None = None,
        population: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """For each locked-out row, the `column` that it cannot act on and that costs it most.

        With what is `typical` of the approved in place of its `value`, its closest point would have
        this `score`. The line is empty where no such column helps, or there is no best score.
        A blank in an actionable feature counts too, and its best point is sought anew.
        If no audited row is approved, those of `population` that the model approves stand in.
        """
        chosen, distinct, kinds = self._rows_with([NO_RECOURSE], rows)
        found, at = self._scores, self._run.entry[distinct]
        with self._timed(budget) as problem:
            points = found.closest(problem, at)
            approved = self.table[self._codes == APPROVED]
            if approved.empty and len(chosen) and population is not None:
                others = with_starts(self.actions.spec, as_table(population))
                with suppress(DataError, ModelError):  # Nobody asked for those rows' verdicts.
                    approved = others[problem.predictor.approves(others)]
            table = handicaps(problem, distinct, points, found.best[at], approved)
        return self._on_scale(table.iloc[kinds].set_axis(self.table.index[chosen]))

    def cutoff_curve(
        self,
        cutoffs: Iterable[float] | None = None,
        *,
        budget: int | None = None,
        stricter: bool = True,
        outcome: "pd.Series[Any] | None" = None,
    ) -> pd.DataFrame:
        """`summary()` as it would be at each cut-off; by default, round ones near the audit's.

        Each stands in for the number in the approval rule or, under `favorable`, is a `threshold`.
        Rows that no best score settles are audited at that cut-off; with a `budget`, which keeps
        the work small, trees are not handed to a solver for that. `attrs` are those of
        `best_scores`. Refused for rules on labels, and for a cut-off from a column. `stricter`
        cut-offs need the best scores of nearly everyone, and the others only of the locked out.

        `outcome` is a boolean Series: true for bad, and NA where it is not known. It adds the
        `bad_rate` of those approved, over their `known_outcomes`, and `added_bad_rate` and
        `added_known_outcomes` for those of them whom the audit's own cut-off denies.
        """
        if outcome is not None:
            outcome = aligned_outcome(self.table, outcome)
        with self._timed(budget) as problem:
            problem = replace(problem, solves_forests=budget is None)
            curve = cutoff_curve(self._run, problem, self._scores, cutoffs, stricter, outcome)
        return self._on_scale(curve)

    @property
    def sole_model(self) -> Any:
        """The model, if it was converted and decides alone, with no knock-out. Otherwise None."""
        predictor = self._run.problem.predictor
        is_alone = len(predictor.members) == 1 and not predictor.approval.knockouts
        return predictor.model if is_alone and self._run.problem.margin is not None else None

    def responsiveness(self, *, rows: Positions = None) -> pd.DataFrame:
        """For each valid denied row and actionable feature, the share of actions that succeed.

        The actions are those that change the feature, and no other unless a constraint needs it.
        The share is NaN where there is none, and sampled where a block has over 1,024 points.
        Rows that the time limit leaves unfinished are left out.
        """
        shares = self._responsiveness(rows)
        return shares.set_axis(self.table.index[shares.index])

    def check_reasons(
        self, attributions: pd.DataFrame, k: int = 4, *, rows: Positions = None
    ) -> pd.DataFrame:
        """For each valid denied row, its `reasons`, and how many of those are `responsive`.

        `attributions` has the data's index and columns, or at least the denied rows and the
        model's columns. The reasons are the `k` columns with the largest absolute attribution,
        without zeros. One is responsive if its `responsiveness` is above 0. Rows that the time
        limit leaves unfinished are left out.
        """
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise ReachsetError(f"k is {k!r}. Give a whole number of at least 1.")
        chosen, _, _ = self._rows_with(_VALID_DENIED, rows)
        given = reason_codes.aligned(attributions, self.table, chosen, self.model_columns)
        shares = self._responsiveness(rows)
        checked = reason_codes.checked(given[np.isin(chosen, shares.index)], shares, int(k))
        return checked.set_axis(self.table.index[shares.index])

    def lockout_causes(
        self,
        *,
        rows: Positions = None,
        budget: int | None = None,
        population: pd.DataFrame | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> pd.DataFrame:
        """For each rule, and each blank that holds a feature still: what lifting it does.

        `freed`, `still_locked` and `undecided` divide the locked-out rows. `newly_locked` counts
        rows that lose their recourse, which only lifting a linkage can cause. A limit on the
        size of a change, or a budget, is doubled. Where a lifted feature has no bound, it keeps to
        the 1st to 99th percentile of the audited rows and any `population`.
        `progress` is called with (done, total), counted in rules.
        """
        _, distinct, kinds = self._rows_with([RECOURSE, NO_RECOURSE], rows)
        people = causes.People(distinct, self._codes[distinct] == NO_RECOURSE, np.bincount(kinds))
        others = None if population is None else as_table(population)
        with self._timed(budget) as problem:
            return causes.lockout_causes(self.actions, problem, people, others, progress)

    def sample_for_causes(self, most: int) -> int:
        """How many rows, up to `most`, `lockout_causes` takes in about half the audit's time."""
        denied = int((self._run.verdicts.code != APPROVED).sum())
        return causes.sample_size(self._run.problem, denied // 2, most)

    def description(self) -> Description | None:
        """Up to three plain conditions that hold at least half of the locked out, if any do.

        It is measured on this table, and is no proof. It names only columns that bear on verdicts.
        """
        spec, columns = self.actions.spec, self._run.problem.predictor.columns
        read = {*map(str, columns), *spec.limit_columns}.union(*spec.couplings)
        table = self.table.loc[:, [str(name) in read for name in self.table.columns]]
        others = np.isin(self._codes, (APPROVED, RECOURSE))
        return describe(table, spec.features, self._codes == NO_RECOURSE, others)

    def regions(self, limit: int = 10, *, budget: int | None = None) -> Regions:
        """Up to `limit` plain rules, those that add most locked-out rows first.

        It is proved that every valid applicant in a region, seen or not, is locked out.
        """
        if isinstance(limit, bool) or not isinstance(limit, int | np.integer) or limit < 1:
            raise ReachsetError(f"limit is {limit!r}. Give a whole number of at least 1.")
        with self._timed(budget) as problem:
            return proved_regions(problem, self._codes == NO_RECOURSE, int(limit))

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self._run)

    @cached_property
    def _shares(self) -> tuple[Floats, Bools]:
        """Each distinct row's responsiveness, and whether it has been worked out."""
        count = len(self._run.verdicts.code)
        return np.empty((count, len(self.actions.features))), np.zeros(count, dtype=bool)

    def _responsiveness(self, rows: Positions) -> pd.DataFrame:
        """Indexed by position, since the data's labels may repeat."""
        chosen, distinct, _ = self._rows_with(_VALID_DENIED, rows)
        (shares, is_known), entry = self._shares, self._run.entry
        if len(new := distinct[~is_known[entry[distinct]]]):
            with self._timed(None) as problem:
                found = responsiveness.responsiveness(problem, new)
            finished = entry[new[: len(found)]]
            shares[finished], is_known[finished] = found, True
        chosen = chosen[is_known[entry[chosen]]]
        columns = [*self._run.problem.reach.decoder.columns]
        table = pd.DataFrame(shares[entry[chosen]], chosen, columns)
        return table.loc[:, self.actions.spec.actionable]

    def _on_scale(self, table: pd.DataFrame) -> pd.DataFrame:
        predictor = self._run.problem.predictor
        table.attrs = {
            "scale": predictor.scale,
            "direction": predictor.direction,
            "quantity": predictor.measure.quantity if predictor.measure else "",
            "cutoff": self._scores.cutoff,
        }
        return table

    def _ends(self, rows: Ints) -> Floats:
        place = np.cumsum(self._run.verdicts.code == RECOURSE) - 1
        return np.asarray(self._run.verdicts.ends[place[self._run.entry[rows]]])

    @contextmanager
    def _timed(self, budget: int | None) -> Iterator[Problem]:
        problem = replace(self._run.problem, engine="auto")
        if budget is not None:
            if not isinstance(budget, int | np.integer) or budget < 1:
                raise ReachsetError(f"budget is {budget!r}. Give a whole number of at least 1.")
            problem = replace(problem, budget=min(budget, problem.budget or budget))
        try:
            with problem.on(self._run.options.start_clock()) as timed:
                yield timed
        except Misread as reason:
            raise ProofError(
                f"A further search found that {reason}. So this audit's proofs are withdrawn. "
                "Audit again with engine='exhaustive' (--engine exhaustive), and please report it."
            ) from None

    def _rows_with(self, codes: list[int], among: Positions) -> tuple[Ints, Ints, Ints]:
        """The rows with these verdicts, the distinct ones among them, and which each row is."""
        rows = np.flatnonzero(np.isin(self._codes, codes))
        if among is not None:
            given, count = np.asarray(among), len(self._codes)
            if given.size and (
                given.dtype.kind not in "iu" or not 0 <= given.min() <= given.max() < count
            ):
                raise DataError(f"rows must be positions in the data, from 0 to {count - 1}.")
            rows = rows[np.isin(rows, given)]
        entries, kinds = np.unique(self._run.entry[rows], return_inverse=True)
        return rows, self._run.verdicts.rows[entries], kinds

    def __repr__(self) -> str:
        counts = zip(np.bincount(self._codes, minlength=len(VERDICTS)), VERDICTS, strict=True)
        return f"<AuditResult: {', '.join(f'{count:,} {name}' for count, name in counts)}>"

    def _repr_html_(self) -> str:
        return summary.as_html(self._codes, self.approval, self.warnings)
