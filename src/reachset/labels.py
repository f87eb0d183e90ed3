"""Match typed text to the labels that an action set or a model knows."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import Any

import pandas as pd

_TRUTH = {
    **dict.fromkeys(["true", "yes", "y", "t"], 1),
    **dict.fromkeys(["false", "no", "n", "f"], 0),
}


def folded(label: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())


def _meaning(label: object) -> Hashable:
    """Equal for 1, "1.0", True and "yes"."""
    text = folded(label)
    # 1,000 and 1.000 may be a thousand, so they mean only themselves.
    if re.fullmatch(r"[-+]?\d+([.,](\d{1,2}|\d{4,}))?", text):
        return Decimal(text.replace(",", "."))
    return _TRUTH.get(text, text)


class Vocabulary:
    """Known labels, found by their exact text, or else by a looser one that fits only one."""

    def __init__(self, labels: Iterable[Any]) -> None:
        given = list(labels)
        self.known = [label for label in given if not pd.isna(label)]
        self.has_missing = len(self.known) < len(given)
        # Among other labels, "N" may be north and "01" a code of its own.
        are_text = all(isinstance(label, str) for label in self.known)
        two_way = {_meaning(label) for label in self.known} <= {0, 1}
        keys: list[Callable[[object], Hashable]] = [str, folded]
        keys += [_meaning] if two_way or not are_text else []
        self._indexes = []
        for key in keys:
            index: dict[Hashable, list[Any]] = {}
            for label in self.known:
                index.setdefault(key(label), []).append(label)
            self._indexes.append((key, index))

    def find(self, text: object) -> Any:
        """The label that `text` stands for, or None."""
        for key, index in self._indexes:
            if len(found := index.get(key(text), [])) == 1:
                return found[0]
        return None

    def __str__(self) -> str:
        shown = [repr(label) if isinstance(label, str) else str(label) for label in self.known[:8]]
        return ", ".join(shown) + (", ..." if len(self.known) > 8 else "")
