"""Read an action-set file as YAML 1.2, in which `no` and `yes` are text."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from reachset.errors import ActionSetError

MAX_BYTES = 500_000
MAX_DEPTH = 12
MAX_VALUES = 250_000
"""After aliases are expanded."""
_ODD_SPACE = re.compile(r"[^\S \t\r\n]|\u200b")
_Built = TypeVar("_Built")


class _AsTyped(SafeConstructor):
    """Keeps labels such as 007 and 2024-01-31 as the text that the data holds."""

    def integer(self, node: Any) -> Any:
        padded = len(node.value) > 1 and node.value.startswith("0")
        return node.value if padded or "_" in node.value else self.construct_yaml_int(node)


_AsTyped.add_constructor("tag:yaml.org,2002:int", _AsTyped.integer)
_AsTyped.add_constructor("tag:yaml.org,2002:timestamp", _AsTyped.construct_yaml_str)


def read(path: Path, build: Callable[[Any, str], _Built]) -> tuple[_Built, bytes]:
    """What `build` makes of the file's content and its name, and the bytes that were read."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ActionSetError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ActionSetError(f"{path}: an action-set file may hold at most {MAX_BYTES:,} bytes.")
    try:
        return build(_load(content, path), str(path)), content
    except ActionSetError as error:
        # Pasted from a web page, such a space is invisible and the fault shows somewhere else.
        for number, line in enumerate(content.decode(errors="replace").split("\n"), 1):
            if odd := _ODD_SPACE.search(line.partition("#")[0]):
                raise ActionSetError(
                    f"{error}\n{path}, line {number}: YAML does not take a no-break or other "
                    f"special space (U+{ord(odd[0]):04X}) for a space. Type a plain one there."
                ) from None
        raise


def _load(content: bytes, path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    try:
        _check_shape(content, path)
        return yaml.load(content)
    except (MarkedYAMLError, DuplicateKeyError) as error:
        fault = str(error.problem).split(" with value")[0]
        remedy = "Indent with spaces." if "\\t" in fault else "Correct the YAML there."
        line = error.problem_mark.line + 1
        raise ActionSetError(f"{path}, line {line}: {fault}. {remedy}") from None
    except (YAMLError, ValueError, TypeError) as error:
        fault = str(error).splitlines()[0]
        raise ActionSetError(f"{path}: not YAML text in UTF-8 ({fault}).") from None


def _check_shape(content: bytes, path: Path) -> None:
    """Refuse deep nesting and exploding aliases before anything is built."""
    values = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    for event in YAML(typ="safe", pure=True).parse(content):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # until it closes, an alias to it is endless
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        place = f"{path}, line {event.start_mark.line + 1}"
        if len(opened) > MAX_DEPTH:
            raise ActionSetError(f"{place}: nested more than {MAX_DEPTH} levels deep.")
        if values > MAX_VALUES:
            raise ActionSetError(f"{place}: over {MAX_VALUES:,} values, with aliases expanded.")
