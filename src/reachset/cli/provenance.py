"""What a result depends on besides its input files: libraries, and the user's own code."""

import ast
import gc
import pickle
import platform
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from reachset.files import sha256
from reachset.plugins import module_name

_PACKAGE = "reachset"
_ALWAYS = ("highspy", "joblib", "numba", "numpy", "pandas", "scikit-learn", "scipy")
_IF_USED = (
    "catboost",
    "gurobipy",
    "lightgbm",
    "onnx",
    "onnxruntime",
    "openpyxl",
    "pyarrow",
    "skops",
    "xgboost",
)


def library_versions(*models: Any) -> dict[str, str]:
    """Python, reachset, the libraries that it computes with, and those behind the `models`."""
    modules = {name for model in models for name in modules_behind(model)}
    _, others = _follow_imports(modules)
    names = {*_ALWAYS, *(name for name in _IF_USED if sys.modules.get(name))}
    for module in others - {_PACKAGE, *_ALWAYS, *_IF_USED, "sklearn"}:
        names.update(_distributions().get(module, ()))
    versions = {"python": platform.python_version(), _PACKAGE: metadata.version(_PACKAGE)}
    for name in sorted(names, key=str.lower):
        with suppress(metadata.PackageNotFoundError):  # xgboost-cpu is imported as xgboost.
            versions[name] = metadata.version(name)
        if name not in versions and hasattr(sys.modules.get(name), "__version__"):
            versions[name] = sys.modules[name].__version__
    return versions


def own_modules(model: Any, also: Iterable[str] = ()) -> dict[str, str]:
    """The SHA-256 of each of the user's own modules behind a model, by the module's name.

    A saved model only names its classes and functions, so an edit to these changes the model and
    not its file. Their imports of the user's other modules are followed, and those of `also`.
    """
    files, _ = _follow_imports({*modules_behind(model), *also})
    return {name: sha256(path) for name, path in sorted(files.items())}


def with_its_module(model: Any, spec: str) -> list[Any]:
    """A model named as `module:name` depends on that module, whatever its class."""
    return [model, sys.modules.get(module_name(spec))]


def modules_behind(model: Any) -> list[str]:
    """The modules that define the classes and functions of a model, libraries' among them."""
    modules: set[str] = set()
    seen: dict[int, Any] = {}  # Keeps each part alive, so that no other takes its id.
    waiting = [model]
    while waiting:
        part = waiting.pop()
        if type(part) in (bool, bytes, float, int, str) or id(part) in seen:
            continue
        seen[id(part)] = part
        name: str | None
        if isinstance(part, ModuleType):
            name = part.__name__
        else:
            is_class_or_function = isinstance(part, type) or hasattr(type(part), "__get__")
            name = getattr(part if is_class_or_function else type(part), "__module__", None)
            waiting += _held_by(part)
        if isinstance(name, str) and name not in modules:
            modules.add(name)
            waiting += _globals_of(name)
    return sorted(modules)


def _globals_of(name: str) -> list[Any]:
    """A module of the user's may load a model for its functions to ask."""
    module, top = sys.modules.get(name), name.partition(".")[0]
    file = getattr(module, "__file__", None)
    if top in (_PACKAGE, "__main__") or not file or not _is_users(Path(file), top):
        return []
    return [value for key, value in vars(module).items() if not key.startswith("__")]


def _held_by(part: Any) -> list[Any]:
    """What a pickle of it would hold. A model from a module need not have a pickle."""
    if type(part) is dict:
        return [*part, *part.values()]
    if type(part) in (frozenset, list, set, tuple):
        return list(part)
    if isinstance(part, type):
        return []
    if isinstance(part, FunctionType):  # A decorator's wrapper closes over what it wraps.
        return gc.get_referents(*part.__closure__ or ())
    try:
        reduced = part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    except Exception:  # A lock, a connection or a runtime's session.
        return [getattr(part, "__dict__", None)]
    if isinstance(reduced, str):  # A global, such as a ufunc.
        return []
    return [list(item) if isinstance(item, Iterator) else item for item in reduced]


def _follow_imports(modules: Iterable[str]) -> tuple[dict[str, Path], set[str]]:
    """The user's files that these modules lead to, and the other top-level modules on the way."""
    files: dict[str, Path] = {}
    others: set[str] = set()
    seen: set[str] = set()
    waiting = list(modules)
    while waiting:
        if not (name := waiting.pop()) or name in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        if top == _PACKAGE or not (spec := _find(name)):
            continue
        waiting.append(name.rpartition(".")[0])
        if not spec.has_location:
            continue
        if _is_users(path := Path(str(spec.origin)), top):
            files[name] = path
            waiting += _imports(path, spec.parent or "")
        elif top not in sys.stdlib_module_names:
            others.add(top)
    return files, others


def _find(name: str) -> ModuleSpec | None:
    """Where a module is or would be found, without running any code."""
    if loaded := getattr(sys.modules.get(name), "__spec__", None):
        return loaded  # type: ignore[no-any-return]
    parent, _, _ = name.rpartition(".")
    with suppress(ImportError, KeyError, ValueError):
        if not parent:
            return find_spec(name)
        if (package := _find(parent)) and package.submodule_search_locations:
            return PathFinder.find_spec(name, list(package.submodule_search_locations))
    return None


def _is_users(path: Path, top: str) -> bool:
    """A package installed from a folder or a repository can change while its version does not."""
    if not path.is_file():
        return False
    places = path.absolute(), path.resolve()  # Some installers link to a store of packages.
    if not any(place.is_relative_to(folder) for place in places for folder in _library_folders()):
        return True
    return top not in sys.stdlib_module_names and _installed_from_source(top)


@cache
def _library_folders() -> set[Path]:
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    folders = [*standard, *site.getsitepackages(), site.getusersitepackages()]
    return {path for folder in map(Path, folders) for path in (folder, folder.resolve())}


@cache
def _installed_from_source(top: str) -> bool:
    return any(
        package.read_text("direct_url.json")
        and (package.read_text("INSTALLER") or "").strip() != "conda"  # It names its build folder.
        for package in map(metadata.distribution, _distributions().get(top, ()))
    )


@cache
def _distributions() -> dict[str, list[str]]:
    """The installed packages that provide each top-level module."""
    return dict(metadata.packages_distributions())


def _imports(path: Path, package: str) -> Iterator[str]:
    """Those inside functions too. A name after `from ... import` may be a module."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # A compiled module.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
                yield module
