"""Holds a points table against the table and the action set, also where it ends a Pipeline."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from reachset.actions import Feature, Spec
from reachset.binding.encoding import locate
from reachset.binding.spellings import LabelsSeen
from reachset.errors import ActionSetError, DataError, ModelError, did_you_mean
from reachset.labels import Vocabulary, value_of
from reachset.models import Feed, Predictor, blaming_the_model
from reachset.points.lines import UNCOVERED, FeatureLines, means_missing
from reachset.points.special import require_codes
from reachset.readers.from_points import behind_steps, card_of
from reachset.readers.libraries import columns_kept


class _Column(NamedTuple):
    """What reaches one feature of the card."""

    lines: FeatureLines
    cells: "pd.Series[Any]"
    feature: Feature | None


def with_special_codes(model: Any, table: pd.DataFrame, spec: Spec, feed: Feed) -> Any:
    """A points table's Special lines take the action set's codes."""
    if (card := card_of(model)) is None or not card.awaits_codes:
        return model
    if card is not model:
        raise ModelError(
            "the points table has Special lines, and the steps before it may change the action "
            "set's codes. Give it those that reach it, as in card.with_special({'since': [-7]})."
        )
    features = _features_by_column(spec, table)
    named = zip(card.features, feed.columns, strict=True)
    codes = {name: features[column].special for name, column in named if column in features}
    return card.with_special(codes)


def check_card(
    predictor: Predictor, table: pd.DataFrame, spec: Spec, seen: LabelsSeen
) -> list[str]:
    """Refuse a points table whose catch-all would hide a slip. Lesser signs of one are doubts."""
    columns, doubts = _columns(predictor, table, spec), []
    require_codes(((lines, cells) for lines, cells, _ in columns), seen.among_numbers)
    for lines, cells, feature in columns:
        fractions = [value for value in lines.listed if isinstance(value, float) and value % 1]
        if fractions and feature and feature.type in ("integer", "binary"):
            raise ActionSetError(
                f"the points table lists {fractions[0]:g} for {lines.name!r}, which is a whole "
                "number. Part several values with |, as in 1|2."
            )
        if lines.catch_all != UNCOVERED and (lines.words or (feature and feature.values)):
            doubts += _check_catch_all(lines, cells, feature, seen)
    return doubts


def _columns(predictor: Predictor, table: pd.DataFrame, spec: Spec) -> list[_Column]:
    """There are none without a card, or if its steps refuse the table."""
    model, feed = predictor.model, predictor.feed
    if (card := card_of(model)) is None:
        return []
    features = _features_by_column(spec, table)
    if card is model:
        named = zip(card.features.values(), feed.columns, strict=True)
        return [_Column(lines, table[column], features.get(column)) for lines, column in named]
    table = table[predictor.approval.is_scorable(table)]
    with suppress(ModelError), blaming_the_model():
        given = behind_steps(model, pd.DataFrame)(feed(table))
        kept = {given.columns[k]: column for k, column in columns_kept(model, feed, table).items()}
        # Labels are remembered by column, and these may differ from the table's of that name.
        return [
            _Column(lines, given[name].rename(("card", name)), features.get(kept.get(name)))
            for name, lines in card.features.items()
        ]
    return []


def _features_by_column(spec: Spec, table: pd.DataFrame) -> dict[Hashable, Feature]:
    return dict(zip(locate(spec, table), spec.features.values(), strict=True))


def _check_catch_all(
    lines: FeatureLines, cells: "pd.Series[Any]", feature: Feature | None, seen: LabelsSeen
) -> list[str]:
    """Where a listed value is never met, while others go to the catch-all.

    That is only a doubt if its line is met by another value, and it resembles none of those others.
    """
    are_blanks_caught = lines.missing == lines.catch_all and cells.isna().any()
    if are_blanks_caught and (word := next(filter(means_missing, lines.words), None)):
        raise DataError(
            f"Column {lines.name!r} has missing values, which would take the points table's "
            f"catch-all and not its line for {word!r}. Give the table a line for missing."
        )
    binary = (0, 1) if feature and feature.type == "binary" else ()
    labels = [*((feature and feature.values) or binary), *seen.in_cells(cells)]
    met = pd.Series(list(dict.fromkeys(labels)), dtype=object)
    lines_met = lines.lines_of(met)
    caught = Vocabulary(met[lines_met == lines.catch_all])
    are_words = all(isinstance(value_of(label), str) for label in caught.known)
    if not caught.known or (lines.has_ranges and not are_words):
        return []
    values_met = set(map(value_of, met))
    unmet = [
        value
        for value, line in lines.listed.items()
        if value not in values_met and (line not in lines_met or not lines.says_yes_or_no)
    ]
    if not unmet:
        return []
    fault = (
        f"points table lists {Vocabulary(unmet)} for {lines.name!r}, which neither the table "
        f"nor the action set has, and gives {caught} its catch-all."
    )
    has_idle_line = any(lines.listed[value] not in lines_met for value in unmet)
    if has_idle_line or any(did_you_mean(value, caught.known) for value in unmet):
        raise ActionSetError(
            f"the {fault} If they mean the same, use one spelling. If not, list them all in a "
            "category of the action set, or in the points table."
        )
    return [f"The {fault}"]
