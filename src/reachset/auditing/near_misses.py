"""Stop if a model does not know a label in reach, but knows one that is all but the same."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from reachset.actions import Feature
from reachset.arrays import number_dtype
from reachset.auditing.probes import LabelProbe, Probe, Respelling, first_change, respelt
from reachset.errors import DataError
from reachset.labels import folded
from reachset.reach.sets import Reach
from reachset.readers.libraries import text_learned


def refuse_near_misses(probe: Probe) -> None:
    """For the columns in which the model does not show its labels. `bind` checks the others."""
    reach = probe.reach
    dtypes = {column: reach.decoder.dtype(column) for column in probe.binding.hidden}
    not_numbers = (column for column in dtypes if number_dtype(dtypes[column]).kind == "O")
    words = {column: _text_in_reach(reach, column) for column in not_numbers}
    if not any(words.values()) or not probe.can_tell:
        return
    learned = text_learned(probe.real.model)
    by_kind_of_miss = defaultdict[int, dict[Hashable, Respelling]](dict)
    for column, labels in words.items():
        if not labels or probe.ignores(column):
            continue
        if not len(unknown := _unknown_among(labels, probe, column)):
            continue
        feature = reach.spec.features.get(str(column))
        misses = list(_near_misses(unknown, [*labels, *learned], feature))
        _refuse_known(misses, unknown, probe, column)
        for kind, miss in enumerate(misses):
            if (miss != unknown).any():
                by_kind_of_miss[kind][column] = unknown, miss
    # Labels that count only together hide one another.
    for changes in by_kind_of_miss.values():
        if len(changes) > 1 and probe.contradicts(probe.ask(respelt(probe.points, changes))):
            raise _misspelt(changes)


def _text_in_reach(reach: Reach, column: Hashable) -> list[str]:
    cells, (_, reachable) = reach.table[column], reach.decoder.labels.get(column, (0, []))
    is_category = isinstance(cells.dtype, pd.CategoricalDtype)
    is_text = is_category or pd.api.types.infer_dtype(cells) == "string"
    labels = dict.fromkeys([*reachable, *(cells.dropna().unique().tolist() if is_text else ())])
    return [label for label in labels if isinstance(label, str)]


def _unknown_among(labels: list[str], probe: Probe, column: Hashable) -> pd.Series:
    """Those that the model answers as it does nonsense, or all if it refuses them."""
    ours = pd.Series(labels, dtype=object)
    trial = LabelProbe(probe, probe.points, column, len(ours))
    if (said := trial.ask(ours)) is None:
        return ours
    return ours.iloc[np.flatnonzero(~trial.differ(said, trial.ask_nonsense()).any(axis=1))]


def _near_misses(
    ours: pd.Series, elsewhere: Iterable[str], feature: Feature | None
) -> Iterator[pd.Series]:
    """Our labels under each kind of slip. One that would become a listed label stays as it is."""
    listed, taken = set((feature and feature.values) or ()), set(ours)
    alike = {folded(label): label for label in sorted(elsewhere) if label not in taken}
    slips: list[Callable[[str], str]] = [str.lower, str.upper, str.title, str.capitalize]
    slips += [str.strip, " {}".format, lambda label: alike.get(folded(label), label)]
    for slip in slips:
        yield ours.where(ours.map(slip).isin(listed), ours.map(slip)).astype(object)
    # One stray word or a currency sign keeps a whole column of numbers as text.
    numbers = pd.to_numeric(ours.str.replace(r"[$€£¥₹%,\s]", "", regex=True), errors="coerce")
    if feature is None and 2 * numbers.count() > len(ours):
        yield numbers


def _refuse_known(
    misses: list[pd.Series], unknown: pd.Series, probe: Probe, column: Hashable
) -> None:
    trial = LabelProbe(probe, probe.points, column, len(unknown))
    said, tried = trial.ask(unknown), {tuple(unknown)}
    for miss in misses:
        if tuple(miss) not in tried and (said_of_miss := trial.ask(miss)) is not None:
            known = trial.differ(said, said_of_miss).any(axis=1) & (miss != unknown).to_numpy()
            if known.any():
                raise _misspelt({column: (unknown[known], miss[known])})
        tried.add(tuple(miss))


def _misspelt(changes: Mapping[Hashable, Respelling]) -> DataError:
    knows = "knows" if len(changes) == 1 else "may know"
    faults = (
        f"Column {column!r}: the model {knows} {change[1]}, and not {change[0]}."
        for column, (ours, theirs) in changes.items()
        if (change := first_change(ours, theirs))
    )
    return DataError(
        f"{' '.join(faults)} Use its spelling in the table and the action set or, if the two are "
        "different values, list both in a category."
    )
