"""`reachset check`: does the action set fit the table, and how much can people reach?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from reachset.actions import checker
from reachset.actions.blanks import widenings
from reachset.auditing.cautions import codes_read_as_numbers, undeclared_codes
from reachset.binding.cells import match_names, type_columns
from reachset.cli import terminal
from reachset.cli.options import Reading
from reachset.errors import listing
from reachset.reach.action_set import ActionSet
from reachset.reach.sets import Reach
from reachset.report.wording import counted, number, set_size
from reachset.tables.numbers import likely_codes


def run(reading: Reading, path: Path) -> None:
    actions = ActionSet.from_yaml(path)
    features, spec = actions.features, actions.spec
    sheet = reading.sheet(spec.in_data)
    match_names(sheet, spec.in_data)
    unlisted = [name for name in sheet.cells.columns if name not in features]
    unused, limits = set(unlisted) - set(spec.limit_columns), spec.limit_columns
    table = type_columns(
        sheet, spec.in_data, unused=unused, numeric=limits, decimal=reading.decimal_mark
    )
    for note in sheet.notes:
        terminal.note(note)
    reach = actions.reachable_sets(table)

    actionable = sum(feature.actionable for feature in features.values())
    terminal.say(
        f"{path} is valid: {counted(len(features), 'feature')}, {actionable} of them actionable, "
        f"and {counted(len(actions.constraints), 'constraint')}.",
        "bold",
    )
    if unlisted:
        terminal.say(f"Not listed, and so held fixed: {listing(unlisted, most=20)}.")
    if not actionable:
        terminal.say("Nothing can change, so every denied row will be no_recourse.", "yellow")
    elif reach.valid.any():
        terminal.table(
            ["block", "distinct starts", "fewest points", "most points"],
            [
                (names, starts, set_size(smallest), set_size(largest))
                for names, starts, smallest, largest in reach.block_summary().to_numpy()
            ],
        )
    if sizes := sorted(reach.sizes().dropna().tolist()):
        terminal.say(
            f"\nReachable points for a row: fewest {set_size(sizes[0])}, "
            f"median {set_size(sizes[len(sizes) // 2])}, most {set_size(sizes[-1])}."
        )
    for doubt in chain(
        _about_blanks(reach),
        _about_codes(reach),
        (f"An audit would stop: {fault}" for fault in undeclared_codes(reach)),
        codes_read_as_numbers(reach),
        _about_formulas(reach),
    ):
        terminal.say(doubt, "yellow")
    _show_faults(actions.violations(table), sheet.lines)


def _show_faults(violations: pd.Series, lines: Sequence[int] | None) -> None:
    """`lines` holds each row's line, if the file has lines."""
    faults, rows = violations[violations != ""], len(violations)
    if faults.empty:
        terminal.say(f"No row breaks the action set ({counted(rows, 'row')} checked).")
        return
    terminal.say(
        f"\nRows that break the action set, and will be invalid if denied: {len(faults):,} of "
        f"{rows:,}.",
        "yellow",
    )
    firsts, counts = faults.drop_duplicates(), faults.value_counts()
    terminal.table(
        ["fault", "rows", "first on line" if lines else "first in row"],
        [
            (fault, int(counts[fault]), lines[row] if lines else int(row) + 1)
            for row, fault in zip(firsts.index, firsts, strict=True)
        ],
    )


def _about_blanks(reach: Reach) -> Iterator[str]:
    rows: Counter[str] = Counter()
    for alike, _, untested in widenings(reach.spec, reach.starts[reach.valid]):
        rows.update(dict.fromkeys(untested, len(alike)))
    for rule, count in rows.items():
        yield (
            f"In {counted(count, 'row')}, a missing value or a code keeps {rule} from being "
            "tested. No action changes what it reads, and a lock-out must hold without it."
        )


def _about_codes(reach: Reach) -> Iterator[str]:
    """Values that look like codes, but are taken for quantities."""
    for column, (name, feature) in enumerate(reach.spec.features.items()):
        start = reach.starts[:, column]
        codes = [] if feature.values else likely_codes(start)
        if not (codes := [code for code in codes if code not in feature.special]):
            continue
        low, high = reach.decoder.reach(column)
        coded, within = np.isin(start, codes), np.zeros(len(start), dtype=bool)
        for code in codes:
            within |= (low <= code) & (code <= high) & (start != code)
        leave = int((reach.valid & coded & (low < high)).sum())
        enter = int((reach.valid & within).sum())
        outside = int((coded & ((start < feature.limits[0]) | (start > feature.limits[1]))).sum())
        if leave or enter or outside:
            yield (
                f"{name} holds {listing(map(number, codes))}, which may be codes. As quantities, "
                f"{counted(leave, 'row')} could leave one, {enter:,} could enter one, and "
                f"{outside:,} are out of bounds. If they are codes, list them under 'special'."
            )


def _about_formulas(reach: Reach) -> Iterator[str]:
    """Counted apart, since a row's first fault may be another."""
    agreements = checker.fit_formulas(reach.spec, reach.starts)
    for derived, agrees in zip(reach.spec.formulas, agreements, strict=True):
        name, cells = reach.spec.names[derived.column], reach.starts[:, derived.column]
        if (wrong := ~agrees).any():
            expected = derived.formula.value(reach.starts[wrong][:, derived.inputs])[0]
            gives = "is undefined" if np.isnan(expected) else f"gives {number(expected)}"
            yield (
                f"{name} disagrees with its formula in {counted(int(wrong.sum()), 'row')}. The "
                f"first has {number(cells[wrong][0])}, where the formula {gives}. If the column "
                "is rounded, give 'decimals'."
            )
