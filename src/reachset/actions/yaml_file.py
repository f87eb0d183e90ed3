"""Read an action-set file as YAML 1.2, in which `no` and `yes` are text."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from reachset.errors import ActionSetError

MAX_BYTES = 500_000
MAX_DEPTH = 12
MAX_VALUES = 250_000
"""After aliases are expanded."""


class _AsTyped(SafeConstructor):
    """Keeps labels such as 007 and 2024-01-31 as the text that the data holds."""

    def integer(self, node: Any) -> Any:
        padded = len(node.value) > 1 and node.value.startswith("0")
        return node.value if padded or "_" in node.value else self.construct_yaml_int(node)


_AsTyped.add_constructor("tag:yaml.org,2002:int", _AsTyped.integer)
_AsTyped.add_constructor("tag:yaml.org,2002:timestamp", _AsTyped.construct_yaml_str)


def read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ActionSetError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ActionSetError(f"{path}: an action-set file may hold at most {MAX_BYTES:,} bytes.")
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
