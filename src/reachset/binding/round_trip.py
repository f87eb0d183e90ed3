"""Checks before a search: the model must repeat itself, and know the rows that we build."""

from functools import partial

import numpy as np
import pandas as pd

from reachset.approval import NumberRule
from reachset.arrays import Bools, Floats, Ints
from reachset.binding.decoding import Decoder
from reachset.errors import ModelError, ProofError
from reachset.models import Predictor, for_each_model

ROWS_CHECKED = 500
_FEWEST_ASKED = 128
SCORE_NOISE = 1e-5
"""The most that rounding may move a model's number, which may have been a float32."""
_NUDGE, _REPEATS, _TIES_TRIED = 1e-9, 16, 8


def sample_of(count: int, most: int) -> Ints:
    """Seeded positions, in no order."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def check_repeats(predictor: Predictor, table: pd.DataFrame, rows: Ints, approved: Bools) -> None:
    """Ask again about some of these rows, in another order and another batch.

    `approved` is what every model said of them, or has a line for each model.
    """
    if len(rows):
        lines = np.broadcast_to(approved, (len(predictor.members), len(rows)))
        said = list(zip(predictor.members, lines, strict=True))
        for_each_model(said, lambda pair: _check_repeats(*pair, table, rows))


def _check_repeats(predictor: Predictor, approved: Bools, table: pd.DataFrame, rows: Ints) -> None:
    sample = sample_of(len(rows), ROWS_CHECKED)
    sample = np.resize(sample, max(len(sample), _FEWEST_ASKED))
    asked, approved = table.iloc[rows[sample]], approved[sample]
    flipped = np.isin(sample, sample[predictor.approves(asked) != approved])
    if flipped.any() and not _are_ties(predictor, asked, approved, flipped):
        raise ModelError(
            f"the model did not give the same answer twice for row {asked.index[flipped][0]}. "
            "Nothing can be proved of a model that answers at random, or whose answer depends on "
            "a row's index, its place or the other rows. Make it judge each row alone."
        )


def _are_ties(predictor: Predictor, asked: pd.DataFrame, approved: Bools, flipped: Bools) -> bool:
    """On the boundary, the order in which a model adds may decide."""
    cleared = predictor.approval.clears(asked)
    asked, approved, flipped = asked[cleared], approved[cleared], flipped[cleared]
    if rules := [rule for rule in predictor.approval.on_model if isinstance(rule, NumberRule)]:
        answers, near = predictor.answers(asked), ~flipped
        for rule in rules:
            for cutoff in rule.limits(asked):
                gap = np.abs(answers.number(rule.position) - cutoff)
                near |= gap <= SCORE_NOISE * np.maximum(1, np.abs(cutoff))
        return bool(near.all())
    if (scores := predictor.scores(asked)) is None:
        rows = np.flatnonzero(flipped)[:_TIES_TRIED]
        return all(_is_on_boundary(predictor, asked.iloc[[row]]) for row in rows)
    highest_denied = scores[flipped | ~approved].max()
    lowest_approved = scores[flipped | approved].min()
    return bool(highest_denied - lowest_approved <= SCORE_NOISE)


def _is_on_boundary(predictor: Predictor, row: pd.DataFrame) -> bool:
    """Whether the least nudge to some column settles the answer, one way for each direction."""
    copies = row.iloc[np.zeros(2 * _REPEATS, dtype=int)]
    upward = np.arange(len(copies)) % 2 == 0
    for column in row.select_dtypes("number"):
        nudged, value = copies.copy(), row[column].to_numpy(float, na_value=np.nan)[0]
        nudged[column] = value + np.where(upward, _NUDGE, -_NUDGE) * max(1.0, abs(value))
        try:
            if len(set(predictor.approves(nudged) == upward)) == 1:
                return True
        except ModelError:
            continue
    return False


def check_round_trip(
    predictor: Predictor, decoder: Decoder, table: pd.DataFrame, starts: Floats, rows: Ints
) -> None:
    """Rows that are encoded and written back must get the model's own scores for the table."""
    rows = rows[sample_of(len(rows), ROWS_CHECKED)]
    ours = decoder.frame(rows, starts[rows], predictor.columns, rewrite=True)
    theirs = table.take(rows)
    theirs.index = ours.index
    if not ours.columns.equals(theirs.columns):
        theirs = theirs[list(predictor.columns)]
    if not ours.equals(theirs):
        compare = partial(_require_same_scores, ours, theirs, table.index[rows], decoder)
        for_each_model(predictor.members, compare)


def _require_same_scores(
    ours: pd.DataFrame, theirs: pd.DataFrame, rows: pd.Index, decoder: Decoder, predictor: Predictor
) -> None:
    changed = [column for column in ours if not ours[column].equals(theirs[column])]
    ask = predictor.scores if predictor.scale else predictor.approves
    ours_get, theirs_get = (np.asarray(ask(frame), dtype=float) for frame in (ours, theirs))
    differ = ~np.isclose(ours_get, theirs_get, rtol=SCORE_NOISE, atol=SCORE_NOISE)
    if differ.any():
        raise ProofError(
            f"Row {rows[differ][0]} gets {theirs_get[differ][0]:g} from the model, "
            f"but {ours_get[differ][0]:g} once reachset has written it anew, so no proof would be "
            f"about this table. The columns that differ: {', '.join(map(repr, changed))}. "
            + remedy(decoder)
        )


def remedy(decoder: Decoder) -> str:
    if not decoder.widened:
        return "This is a fault in reachset; please report it."
    widened = ", ".join(f"{column!r} to {dtype}" for column, dtype in decoder.widened.items())
    return (
        f"To hold what people can reach, it had to convert {widened}. Use that dtype in the "
        "table, and fit the model on it; or narrow the feature's bounds and steps to its own."
    )
