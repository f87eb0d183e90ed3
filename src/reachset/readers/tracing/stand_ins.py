"""What the user's code gets in place of a table. It records what it can, and refuses the rest."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from reachset.readers.tracing.tables import ACROSS_ROWS, Table, get_item, nested, set_item
from reachset.readers.tracing.vocabulary import METHODS, OPERATORS, as_array, operate, ufunc

_REVEALING = """array bool call contains delattr delitem eq float format ge getitem gt hash index
int iter le len lt ne repr setattr setitem str"""
_DECLARE = "Do without it, or declare the step with families.register_step"
_ADVICE = {
    "groupby median mode qcut quantile rank std": "It looks across rows, so learn that in fit",
    "cat factorize get_dummies": "Its result depends on the batch, so use an encoder",
    "transform": "Put a fitted step in the Pipeline itself",
    "digitize searchsorted": "Use pd.cut with a list of edges",
}


class Refusal(BaseException):
    """No `except Exception` in a library can swallow it, and go on by another path."""


def untraced(name: str) -> Refusal:
    """For a function or method."""
    advice = next((text for names, text in _ADVICE.items() if name in names.split()), _DECLARE)
    return Refusal(f"{name} is not traced. {advice}")


class Sealed:
    """Holds something that the traced code may pass around, and may not look into."""

    _held: Any
    _reason = ACROSS_ROWS

    def __init__(self, held: Any) -> None:
        vars(self)["_held"] = held

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise Refusal(self._reason)

    def __getattr__(self, name: str) -> Any:
        self._refuse()


for _name in [*_REVEALING.split(), *OPERATORS, *(f"r{name}" for name in OPERATORS)]:
    setattr(Sealed, f"__{_name}__", Sealed._refuse)


def unsealed(value: Any) -> Any:
    """With its table in place of each stand-in."""
    return nested(lambda item: item._held if isinstance(item, StandIn) else item, value)


def recorded(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    if isinstance(index := options.get("index"), Index):
        options["index"] = index._held
    result = function(*unsealed(args), **unsealed(options))
    return StandIn(result) if isinstance(result, Table) else result


class Index(Sealed):
    """A table's index, which may only be given to another table."""


class StandIn(Sealed):
    _held: Table
    _reason = "it branches on the data, or hands it to something that is not traced"
    __pandas_priority__ = 5000  # A real Series on the left leaves the operation to this.

    def __getattr__(self, name: str) -> Any:
        table, layout = self._held, self._held.layout
        if name.startswith("__"):
            self._refuse()
        if not hasattr(type(layout), name):
            if table.is_frame and name in layout:
                return self[name]
            raise AttributeError(f"{type(layout).__name__} has no attribute {name!r}")
        match name:
            case "columns" | "name" | "ndim":
                return getattr(layout, name)
            case "dtype" | "dtypes" if not any(column.is_loose for column in table.columns):
                return getattr(table.sample(), name)
            case "index":
                return Sealed(None) if table.mask else Index(layout.index)
            case "shape":
                return Sealed(None), *layout.shape[1:]
            case "loc" | "iloc":
                return _Indexer((table, name))
            case "values":
                return recorded(as_array, lambda real: real.values, self)
            case "pipe":
                return lambda function, *args, **options: function(self, *args, **options)
            case _ if name in METHODS:
                return partial(self._call, name)
            case "dtype" | "dtypes":
                raise Refusal("it asks for a dtype that depends on the rows")
        raise untraced(name)

    def _call(self, name: str, /, *args: Any, inplace: bool = False, **options: Any) -> Any:
        if name == "assign":
            options = {key: _on_tables(value) for key, value in options.items()}
        result = recorded(METHODS[name], self, *args, **options)
        if not inplace:
            return result
        table, changed = self._held, result._held
        if name in ("drop", "rename", "reset_index"):
            table.layout, table.columns = changed.layout, changed.columns
        else:
            table.overwrite(dict(enumerate(changed.columns)))
        # Only pandas 3 returns the table, so what is returned must go unused.
        return Sealed(None)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "columns" and self._held.is_frame:
            self._held.rearrange(lambda real: setattr(real, name, value))
        elif self._held.is_frame and name in self._held.layout:
            self[name] = value
        else:
            self._refuse()

    def __getitem__(self, key: Any) -> Any:
        return recorded(get_item, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        recorded(set_item, self, key, value)

    def __delitem__(self, key: Any) -> None:
        self._held.rearrange(operator.delitem, key)

    def __len__(self) -> int:
        raise Refusal(ACROSS_ROWS)

    def __iter__(self) -> Any:
        return iter(self._held.layout) if self._held.is_frame else self._refuse()

    def __contains__(self, name: Any) -> bool:
        return name in self._held.layout if self._held.is_frame else self._refuse()

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or function.signature:
            raise Refusal(f"{function.__name__} is traced only cell by cell, and without options")
        return recorded(ufunc, function, *operands)


def _on_tables(value: Any) -> Any:
    if isinstance(value, StandIn) or not callable(value):
        return value
    return lambda table: unsealed(value(StandIn(table)))


def _add_operator(name: str) -> None:
    def forward(self: StandIn, *other: Any) -> Any:
        return recorded(operate, name, self, *other)

    def reflected(self: StandIn, other: Any) -> Any:
        return recorded(operate, name, other, self)

    def in_place(self: StandIn, other: Any) -> StandIn:
        table, result = self._held, forward(self, other)._held
        if table.is_array:
            set_item(table, ..., result)
        else:
            table.overwrite(dict(enumerate(table.spread(result))))
        return self

    for prefix, method in (("", forward), ("r", reflected), ("i", in_place)):
        setattr(StandIn, f"__{prefix}{name}__", method)


for _name in OPERATORS:
    _add_operator(_name)


class _Indexer(Sealed):
    def __getitem__(self, key: Any) -> Any:
        table, name = self._held
        return recorded(get_item, table, key, name)

    def __setitem__(self, key: Any, value: Any) -> None:
        table, name = self._held
        recorded(set_item, table, key, value, name)
