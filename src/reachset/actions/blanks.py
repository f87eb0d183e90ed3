"""The rules that a row's blanks keep from being tested, and the two sets that follow from that.

A blank is a missing value or a special code. The row's own set leaves the features of those rules
alone, so its actions are allowed whatever the blanks hide. Its widened set is rid of those rules,
so it holds every action that might be. Actions come from the first, and proofs from the second.

A formula's cell is *loose* if it is filled while an input is blank. In the widened set it is free.
"""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from reachset.actions.constraints import Linkage, constraint_name
from reachset.actions.spec import Spec
from reachset.arrays import Bools, Floats, Ints, rows_by_pattern


def _untested_constraints(spec: Spec, starts: Floats) -> Bools:
    """Rows by constraints: it reads a missing value, and another feature that might move."""
    untested = np.zeros((len(starts), len(spec.constraints)), dtype=bool)
    for number, rule in enumerate(spec.constraints):
        if not isinstance(rule, Linkage):
            columns = [spec.column[name] for name in rule.names]
            missing = np.isnan(starts[:, columns])
            untested[:, number] = missing.any(axis=1) & (~missing @ spec.movable[columns])
    return untested


def loose_cells(spec: Spec, starts: Floats) -> Bools:
    """Rows by features: the cell is filled and might move, but its formula reads a blank."""
    loose = np.zeros(starts.shape, dtype=bool)
    for column, inputs, _ in spec.formulas:
        if spec.movable[column]:
            cell, *read = (spec.feature_at(k).is_blank(starts[:, k]) for k in (column, *inputs))
            loose[:, column] = ~cell & np.any(read, axis=0)
    return loose


def hindering_blanks(spec: Spec, starts: Floats) -> Bools:
    """Rows by features: the blanks that leave a constraint untested or a cell loose."""
    hinders, loose = np.zeros(starts.shape, dtype=bool), loose_cells(spec, starts)
    for rule, untested in zip(spec.constraints, _untested_constraints(spec, starts).T, strict=True):
        for k in (spec.column[name] for name in rule.names):
            hinders[:, k] |= untested & np.isnan(starts[:, k])
    for column, inputs, _ in spec.formulas:
        for k in inputs:
            hinders[:, k] |= loose[:, column] & spec.feature_at(k).is_blank(starts[:, k])
    return hinders


def widenings(spec: Spec, starts: Floats) -> Iterator[tuple[Ints, Spec, list[str]]]:
    """The rows with untested rules, in groups: their widened action set, and those rules' names."""
    doubts = np.hstack([_untested_constraints(spec, starts), loose_cells(spec, starts)])
    for rows, pattern in rows_by_pattern(doubts):
        if pattern.any():
            yield rows, *_widened(spec, *np.split(pattern, [len(spec.constraints)]))


def _widened(spec: Spec, untested: Bools, is_loose: Bools) -> tuple[Spec, list[str]]:
    loose = list(compress(spec.names, is_loose))
    features = {**spec.features, **{name: spec.features[name].set_free() for name in loose}}
    names = [constraint_name(k + 1, spec.constraints[k]) for k in np.flatnonzero(untested).tolist()]
    names += [f"the formula of {name!r}" for name in loose]
    return Spec(features, tuple(compress(spec.constraints, ~untested))), names
