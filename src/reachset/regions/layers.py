"""For a model that is no sum: each factor as a list of options, of which an end point takes one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.regions.factors import Ends, Factor, Kept, open_lines
from reachset.regions.moves import Starts
from reachset.regions.sums import Sum, Term, highest_between
from reachset.sets.distinct import distinct_rows

_MOST_OPTIONS, _MOST_LINES = 4_000, 400_000
_OPTIONS_AT_ONCE = 1_024


class Layer(NamedTuple):
    starts: dict[str, Starts]
    first: Ints
    last: Ints
    """Each line leads to the options from `first` to `last`."""
    passes: Bools
    inputs: Ints
    shown: np.ndarray[Any, Any]
    """Options by (least, greatest) by those inputs."""
    values: dict[str, Floats]
    """For each column and option, a mark that shows the model the same."""

    def open_options(self, kept: Kept) -> Ints:
        is_open, size = open_lines(self.starts, kept), len(self.passes) + 1
        begun = np.bincount(self.first[is_open], minlength=size)
        ended = np.bincount(self.last[is_open] + 1, minlength=size)
        return np.flatnonzero((np.cumsum(begun - ended)[:-1] > 0) & self.passes)


def column_layer(
    starts: dict[str, Starts], ends: Ends, shown: np.ndarray[Any, Any], with_gaps: bool = False
) -> Layer:
    """`shown` is marks by inputs. Neighbours that the model cannot tell apart are one option."""
    values, passes, first, last = ends.marks
    both = np.stack([shown, shown], axis=1)
    if with_gaps and ends.axis.labels is None:
        above = ends.axis.around(values).reshape(3, -1)[2]
        has_gap = np.append(above[:-1] < values[1:], False)
        mark = np.arange(len(values)).repeat(1 + has_gap)
        following = mark + np.append(False, mark[1:] == mark[:-1])
        both = np.sort(np.stack([shown[mark], shown[following]], axis=1), axis=1)
        values, passes = values[mark], passes[mark] & passes[following]
        first, last = np.where(first <= last, mark.searchsorted([first, last]), [[1], [0]])
    differs = (both[1:] != both[:-1]).any(axis=(1, 2)) | (passes[1:] != passes[:-1])
    is_new = np.append(True, differs)[: len(values)]
    option, lines = np.cumsum(is_new) - 1, np.flatnonzero(first <= last)
    examples = {ends.axis.name: values[is_new]}
    first, last, starts = option[first[lines]], option[last[lines]], _taken(starts, lines)
    return Layer(starts, first, last, passes[is_new], ends.inputs, both[is_new], examples)


def layers_of(
    factors: Iterable[Factor], of_column: Callable[[dict[str, Starts], Ends], Layer]
) -> Iterator[Layer]:
    """A group with too many joint options gets a layer for each column, which allows more."""
    for starts, columns in factors:
        possible = np.all([one.marks.first <= one.marks.last for one in columns], axis=0)
        starts, parts = _taken(starts, possible), []
        for one in columns:
            first, last = one.marks.first[possible], one.marks.last[possible]
            marks = one.marks._replace(first=first, last=last)
            parts.append(of_column(starts, one._replace(marks=marks)))
        joined = _joined(parts) if len(parts) > 1 else None
        yield from map(_without_repeats, [joined] if joined else parts)


def _joined(parts: Sequence[Layer]) -> Layer | None:
    if np.prod([one.last - one.first + 1.0 for one in parts], axis=0).sum() > _MOST_LINES:
        return None
    lines = np.arange(len(parts[0].first))
    chosen = np.zeros((len(lines), 0), dtype=np.int64)
    for part in parts:
        counts = (part.last - part.first + 1)[lines]
        copy = np.arange(len(lines)).repeat(counts)
        option = part.first[lines[copy]] + np.arange(len(copy)) - (counts.cumsum() - counts)[copy]
        passes = part.passes[option]
        lines, chosen = lines[copy][passes], np.column_stack([chosen[copy], option])[passes]
    examples, option = distinct_rows(chosen.T, len(lines))
    if not 0 < len(examples) <= _MOST_OPTIONS:
        return None
    own = list(zip(parts, chosen[examples].T, strict=True))
    return Layer(
        _taken(parts[0].starts, lines),
        option,
        option,
        np.ones(len(examples), dtype=bool),
        np.concatenate([part.inputs for part in parts]),
        np.concatenate([part.shown[at] for part, at in own], axis=2),
        {name: values[at] for part, at in own for name, values in part.values.items()},
    )


def _without_repeats(layer: Layer) -> Layer:
    columns = [layer.first, layer.last, *(one.run for one in layer.starts.values())]
    lines, _ = distinct_rows(columns, len(layer.first))
    first, last = layer.first[lines], layer.last[lines]
    return layer._replace(starts=_taken(layer.starts, lines), first=first, last=last)


def _taken(starts: dict[str, Starts], lines: Ints | Bools) -> dict[str, Starts]:
    return {name: one._replace(run=one.run[lines]) for name, one in starts.items()}


def average_gains(
    layers: Sequence[Layer],
    usual: np.ndarray[Any, Any],
    margins: Callable[[np.ndarray[Any, Any]], Floats],
    people: Sequence[Kept],
) -> tuple[list[Floats], float]:
    """What each option adds to the margin at some of these people's end points, and their mean.

    `margins` takes points by (least, greatest) by inputs.
    """
    rng = np.random.default_rng(0)
    points = np.tile(usual, (len(people), 2, 1))
    for person, point in zip(people, points, strict=True):
        for layer in layers:
            if len(options := layer.open_options(person)):
                point[:, layer.inputs] = layer.shown[rng.choice(options)]
    before, gains = np.nan_to_num(margins(points), posinf=0, neginf=0), []
    for layer in layers:
        gain = np.full(len(layer.passes), -np.inf)
        options = np.flatnonzero(layer.passes)
        for at in range(0, len(options), _OPTIONS_AT_ONCE):
            some = options[at : at + _OPTIONS_AT_ONCE]
            tried = np.tile(points, (len(some), 1, 1))
            tried[:, :, layer.inputs] = layer.shown[some].repeat(len(points), axis=0)
            after = np.nan_to_num(margins(tried), nan=1e9, posinf=1e9, neginf=-1e9)
            gain[some] = (after.reshape(len(some), -1) - before).mean(axis=1)
        gains.append(gain)
    return gains, float(before.mean())


def guide_of(layers: Sequence[Layer], gains: Sequence[Floats], base: float) -> Sum:
    pairs = zip(layers, gains, strict=True)
    terms = [Term.of(one.starts, highest_between(gain, one.first, one.last)) for one, gain in pairs]
    return Sum(terms, base, is_bound=False)
