"""Load a model from a joblib, skops or xgboost file, or from `module:function`."""

import functools
import importlib
import inspect
import json
import re
import sys
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib

from reachset.cli import terminal
from reachset.errors import ModelError, did_you_mean

_FORMATS = "a .joblib, .pkl, .skops or xgboost .json file, or module:function"


def load_model(spec: str, trusted: Collection[str] = ()) -> tuple[Any, Path | None]:
    """The model and the file that it came from. `trusted` names types for skops to accept."""
    path = Path(spec)
    source: Path | None
    if path.is_file():
        model, source = _from_file(path, trusted), path
    elif named := re.fullmatch(r"(.+):([^\W\d][\w.]*)", spec):
        model, source = _from_module(*named.groups())
    else:
        raise ModelError(f"{spec}: no such file. Give {_FORMATS}.")
    if not hasattr(model, "predict") and not callable(model):
        raise ModelError(
            f"{spec}: it holds a {type(model).__name__}, which has no predict method. "
            "Save the fitted model or Pipeline itself."
        )
    return model, source


def _from_file(path: Path, trusted: Collection[str]) -> Any:
    suffix = path.suffix.lower()
    try:
        if suffix == ".skops":
            return _from_skops(path, trusted)
        if suffix in (".json", ".ubj"):
            return _from_xgboost(path)
        if {".joblib", ".pkl", ".pickle"}.intersection(map(str.lower, path.suffixes)):
            terminal.note(f"A joblib file runs code when loaded; use {path} only if you trust it.")
            return joblib.load(path)
    except ModelError:
        raise
    except ModuleNotFoundError as error:
        raise ModelError(
            f"{path}: loading it needs the module {error.name!r}. Install it, or add its folder "
            "to PYTHONPATH."
        ) from error
    except Exception as error:  # A damaged file can raise anything.
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        raise ModelError(
            f"{path}: cannot load it as a model ({reason}). Save it again with the library "
            "versions installed here, and with any code of your own in a module, not a script."
        ) from error
    raise ModelError(f"{path}: cannot tell its format from its name. Give {_FORMATS}.")


def _from_skops(path: Path, trusted: Collection[str]) -> Any:
    import skops.io

    unknown = [name for name in skops.io.get_untrusted_types(file=path) if name not in trusted]
    if unknown:
        raise ModelError(
            f"{path}: it holds types that skops does not trust by itself. If you do, add: "
            + " ".join(f"--trust {name}" for name in unknown)
        )
    return skops.io.load(path, trusted=list(trusted))


def _from_xgboost(path: Path) -> Any:
    import xgboost

    try:
        booster = xgboost.Booster(model_file=path)
    except xgboost.core.XGBoostError as error:
        raise ModelError(
            f"{path}: xgboost {xgboost.__version__} cannot load it. Write it with save_model, not "
            "dump_model."
        ) from error
    objective = json.loads(booster.save_config())["learner"]["objective"]
    if not objective["name"].startswith(("binary:", "multi:")):
        raise ModelError(
            f"{path}: its objective is {objective['name']}, so it gives no labels. Wrap it in a "
            "function that does, and pass --model module:function."
        )
    model = xgboost.XGBClassifier()
    model.load_model(path)
    return model


def _from_module(name: str, attribute: str) -> tuple[Any, Path | None]:
    module = _import(name)
    try:
        model = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        raise ModelError(
            f"{name}: it defines no {attribute!r}.{did_you_mean(attribute, vars(module))}"
        ) from error
    if inspect.isclass(model) or not (hasattr(model, "predict") or callable(model)):
        raise ModelError(
            f"{name}:{attribute} is neither a fitted model nor a function from a table to labels."
        )
    source = getattr(module, "__file__", None)
    return model, Path(source) if source and Path(source).is_file() else None


def _import(name: str) -> ModuleType:
    """Import a module as `python -m` would from here, or a .py file from its own folder."""
    is_file = name.endswith(".py")
    if is_file and not Path(name).is_file():
        raise ModelError(f"{name}: no such file.")
    sys.path.insert(0, str(Path(name).resolve().parent if is_file else Path.cwd()))
    try:
        module = importlib.import_module(Path(name).stem if is_file else name)
    except (Exception, SystemExit) as error:
        raise ModelError(f"cannot import {name} ({type(error).__name__}: {error}).") from error
    if is_file and Path(getattr(module, "__file__", "")).resolve() != Path(name).resolve():
        raise ModelError(f"{name}: another module is called {module.__name__!r}. Rename the file.")
    return module
