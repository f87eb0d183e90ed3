"""A reader declines what it does not know, with a reason that says what would help.

Each names the classes, settings and kinds of node that it understands. Whatever a library adds
later then leaves a model unconverted, where it would have been misread. A setting is listed once it
is clear that it acts only in fitting, or that the reader follows it.
"""

import inspect
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from reachset.errors import Unconvertible

HOW_IT_RUNS = "n_jobs random_state verbose warm_start"
"""Settings that many of scikit-learn's classes take, and that change no fitted model's answers."""

SEVERAL_OUTPUTS = "the model predicts several outputs. Fit one for the output that decides"

_NO_PART_IN_PREDICTION = re.compile(
    r"__(?!getattr).*__|(partial_)?fit|[gs]et_params|set_\w+_request"
)


class Known:
    """Some classes of one library, and the settings of theirs that a reader understands.

    Args:
        library: The package that defines them.
        classes: Their names, parted by spaces.
        settings: Those that may have any value, since the reader follows it or only fitting does.
        choices: The other settings, each with the values that the reader follows.
    """

    def __init__(self, library: str, classes: str, settings: str, **choices: Collection[Any]):
        self.library, self.classes, self.choices = library, frozenset(classes.split()), choices
        self.settings = frozenset([*settings.split(), *choices])

    def covers(self, part: Any) -> bool:
        """A user's subclass counts as the class that it extends, but the library's own does not."""
        bases = _library_bases(type(part), self.library)
        return bool(bases) and bases[0].__name__ in self.classes

    def require_settings(self, part: Any) -> None:
        """Settings are what the library's constructor takes, so a user's attributes are none.

        One that is off by default, and was left so, is a feature that the model does not use.
        """
        # CatBoost alone does not keep its settings as attributes.
        values = part.get_params() if self.library == "catboost" else vars(part)
        name = type(part).__name__
        for setting, default in _defaults(type(part), self.library).items():
            value = values.get(setting, default)
            is_left_off = value is default and (default is None or default is False)
            if setting in self.choices:
                require_known(f"{name}'s {setting}", [value], self.choices[setting])
            elif not is_left_off:
                require_known(f"{name}'s setting", [setting], self.settings)


def require_understood(part: Any, *known: Known) -> None:
    """The part is of one of these classes, with settings that are known and its own methods."""
    entry = next((entry for entry in known if entry.covers(part)), None)
    if entry is None:
        raise unknown_family(part)
    entry.require_settings(part)
    require_unaltered(part, entry.library)


def require_known(what: str, found: Iterable[Any], known: Collection[Any]) -> None:
    """`what` says what was found, as in "xgboost's split type"."""
    for item in found:
        if item not in known:
            raise Unconvertible(
                f"{what} {item!r} is not one that reachset knows, and may change the predictions. "
                "Fit the model without it, or upgrade reachset"
            )


def require_known_keys(what: str, record: Any, known: Mapping[str, str], path: str = "") -> None:
    """For a model's JSON. `known` has the keys of the records at each path, such as "a/b".

    A list stands for each of its items. What lies at a path that is not listed is not looked into.
    """
    keys = frozenset(known[path].split())
    records = [item for item in _as_list(record) if item]
    require_known(what, sorted(set().union(*records)), keys)
    for key in sorted(keys):
        if (below := f"{path}/{key}".lstrip("/")) in known:
            items = [item for outer in records if key in outer for item in _as_list(outer[key])]
            require_known_keys(what, items, known, below)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def require_unaltered(part: Any, library: str = "sklearn") -> None:
    """Refuse an object whose subclass, or the object itself, replaces a library's method."""
    kinds = type(part).__mro__
    trusted = (library, "sklearn", "imblearn" if isinstance(part, Pipeline) else "")
    originals = [kind for kind in kinds if package_of(kind) in trusted]
    inherited = {base for original in originals for base in original.__mro__}
    suspects = set(vars(part)).union(*(vars(kind) for kind in kinds if kind not in inherited))
    # In scikit-learn `score` measures accuracy, but on a scorecard it gives the points.
    if library not in ("optbinning", "reachset"):
        suspects.discard("score")
    nearest_with = {name: kind for kind in reversed(originals) for name in dir(kind)}
    for name in sorted(suspects.intersection(nearest_with)):
        if _NO_PART_IN_PREDICTION.fullmatch(name):
            continue
        original = nearest_with[name]
        method = inspect.getattr_static(original, name)
        if hasattr(method, "__get__") and inspect.getattr_static(part, name) is not method:
            raise Unconvertible(
                f"this {type(part).__name__} replaces {original.__name__}.{name} with its own"
            )


def unknown_family(estimator: Any) -> Unconvertible:
    return Unconvertible(
        f"a {type(estimator).__name__} is not of a known family. To prove lock-outs, give the "
        "fitted model itself if that is, or give each continuous feature a step, or register a "
        "reader with reachset.families"
    )


def unknown_objective(library: str, objective: str, estimator: Any) -> Unconvertible:
    return Unconvertible(
        f"{library}'s objective {objective} is not converted in a {type(estimator).__name__}. "
        "Fit it with its default objective"
    )


def columns_lost(destination: str) -> Unconvertible:
    return Unconvertible(f"the columns that reach {destination} could not be followed")


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def extends(part: Any, package: str, name: str) -> bool:
    """Whether this is an instance of a library's class. Nothing is imported to find out."""
    return any(k.__name__ == name and package_of(k) == package for k in type(part).__mro__)


def _library_bases(kind: type, library: str) -> Sequence[type]:
    """The library's classes that this one extends, nearest first, without its mixins."""
    ours = (base for base in kind.__mro__ if package_of(base) == library)
    return [base for base in ours if not base.__name__.lower().endswith("mixin")]


def _defaults(kind: type, library: str) -> dict[str, Any]:
    """The settings of the library's constructor, and of those that it passes keywords on to."""
    defaults: dict[str, Any] = {}
    for base in _library_bases(kind, library):
        _, *taken = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
        named = [arg for arg in taken if arg.kind not in (arg.VAR_KEYWORD, arg.VAR_POSITIONAL)]
        defaults = {arg.name: arg.default for arg in named} | defaults
        if len(named) == len(taken):  # It passes no other keywords on.
            break
    return defaults
