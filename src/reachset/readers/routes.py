"""What a model takes, as told by every route that a table follows through its members."""

from collections.abc import Hashable, Sequence
from typing import Any

from reachset.models.feed import Feed
from reachset.readers.libraries import reader_of
from reachset.readers.reader import Intake
from reachset.readers.steps import encoded_labels
from reachset.readers.wrappers import Chain


def shared_intake(routes: Sequence[Chain]) -> Intake:
    """Every route is given the same table, so that must suit the first step of each."""
    intakes = [reader_of(step).intake(step) for route in routes for step in route.steps[:1]]
    if not intakes:
        return Intake()
    # Some libraries garble names, and a member of the user's own may tell nothing.
    surest = min(intakes, key=lambda one: (one.names is None, one.width is None, one.space != " "))
    names = surest.names
    if names is not None:
        alike = (one.names or () for one in intakes if one.space == surest.space)
        names = [*names, *dict.fromkeys(name for own in alike for name in own if name not in names)]
    return surest._replace(
        names=names,
        dropped=set(surest.dropped).intersection(*(one.dropped for one in intakes)),
        categories={k: labels for one in intakes for k, labels in one.categories.items()},
        numbers={k for one in intakes for k in one.numbers},
        takes_text=all(one.takes_text for one in intakes),
    )


def labels_learned(routes: Sequence[Chain], feed: Feed) -> dict[Hashable, tuple[Any, ...]]:
    """For each column, the labels of any of its encoders. A fold may have missed a rare one."""
    learned: dict[Hashable, tuple[Any, ...]] = {}
    for route in routes:
        for column, labels in encoded_labels(route, feed).items():
            learned[column] = tuple(dict.fromkeys([*learned.get(column, ()), *labels]))
    return learned
