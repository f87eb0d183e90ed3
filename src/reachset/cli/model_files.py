"""Load a model from its file, in any of the formats below, or from `module:function`."""

import inspect
import json
import mmap
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import joblib
import sklearn
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from sklearn.exceptions import InconsistentVersionWarning

from reachset import plugins
from reachset.cli import terminal
from reachset.errors import ModelError, ReachsetError, listing
from reachset.points import PointsTable
from reachset.readers.from_onnx import OnnxModel, as_askable
from reachset.readers.from_sklearn import refuse_unusable

_XGBOOST_STARTS = (b"{", b"binf")
_PICKLES = {".joblib", ".pkl", ".pickle"}
_FORMATS = (
    "a .joblib, .pkl, .skops or .onnx file, xgboost's .json, LightGBM's .txt, CatBoost's .cbm, "
    "a points table's .csv, or module:function"
)
_MLFLOW_FILES = {
    "sklearn": "pickled_model",
    **dict.fromkeys(["catboost", "lightgbm", "onnx", "xgboost"], "data"),
}
_LABEL_OBJECTIVES = ("binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax")


def load_model(spec: str, trusted: Collection[str] = ()) -> tuple[Any, Path | None, list[str]]:
    """The model, the file that it came from, and any doubts. skops accepts the `trusted` types."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            model, source = _load(spec, trusted)
            refuse_unusable(model)
        except ModelError as error:
            if clash := _version_clash(caught, Path(spec)):
                raise ModelError(f"{error}\n{clash}") from error
            raise
    if clash := _version_clash(caught):
        raise ModelError(f"{spec}: {clash[0].lower()}{clash[1:]}")
    doubts = [
        str(doubt.message) for doubt in caught if doubt.category is not InconsistentVersionWarning
    ]
    return model, source, list(dict.fromkeys(doubts))


def data_files(model: Any) -> dict[str, Path]:
    """Those that hold a model's weights apart from its own file, by the names that it gives."""
    return model.data_files if isinstance(model, OnnxModel) else {}


def is_for_predicting_only(spec: str) -> bool:
    """A booster's own file, an ONNX file or a points table holds no estimator with its settings."""
    path = Path(spec)
    return path.is_file() and not {*_PICKLES, ".skops"}.intersection(map(str.lower, path.suffixes))


def is_xgboosts(path: Path) -> bool:
    """Both xgboost and LightGBM are commonly saved as .model."""
    if path.suffix.lower() != ".model":
        return path.suffix.lower() in (".json", ".ubj", ".xgb")
    with path.open("rb") as file:
        return file.read(100).lstrip().startswith(_XGBOOST_STARTS)


def _version_clash(caught: list[warnings.WarningMessage], failed: Path | None = None) -> str:
    """What to say if another scikit-learn saved the model, or "". `failed` would not load.

    Only a release that mends bugs is sure to read a stored model as the last one did.
    """
    versions = [getattr(doubt.message, "original_sklearn_version", None) for doubt in caught]
    if not any(versions) and failed and failed.is_file() and failed.stat().st_size:
        # Loading stopped before scikit-learn could say. An uncompressed pickle shows it.
        with (
            failed.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            found = re.search(rb"(?s)_sklearn_version.{1,10}?(\d\.\d+\.\d+)", text)
            versions = [found[1].decode()] if found else []
    installed = sklearn.__version__
    series = installed.split(".")[:2]
    others = (version for version in versions if version and version.split(".")[:2] != series)
    if (saved := next(others, None)) is None:
        return ""
    return (
        f"The model was saved by scikit-learn {saved}, but {installed} is installed, which may not "
        f"predict as that one does. Run: pip install scikit-learn=={saved}. If {installed} is the "
        "version that decides, load the model with it and save it again."
    )


def _load(spec: str, trusted: Collection[str]) -> tuple[Any, Path | None]:
    path = Path(spec)
    source: Path | None
    if path.is_file():
        model, source = _from_file(path, trusted), path
    elif path.is_dir():
        raise ModelError(f"{spec}: it is a folder. {_what_to_give_for(path)}")
    elif re.fullmatch(plugins.REFERENCE, spec):
        model, source = _from_module(spec)
    else:
        raise ModelError(f"{spec}: no such file. Give {_FORMATS}.")
    if not _can_answer(model):
        raise ModelError(
            f"{spec}: it holds a {type(model).__name__}, which has no predict method. "
            "Save the fitted model or Pipeline itself."
        )
    return model, source


def _what_to_give_for(folder: Path) -> str:
    """MLflow's description of a folder names the model's file, under one of its flavors."""
    try:
        flavors = YAML(typ="safe").load(folder / "MLmodel")["flavors"]
        named = [(flavors.get(flavor) or {}).get(key) for flavor, key in _MLFLOW_FILES.items()]
    except (AttributeError, LookupError, OSError, TypeError, YAMLError):
        return f"Give {_FORMATS}."
    if name := next(filter(None, named), None):
        return f"Its MLmodel says that the model is {folder / str(name)}. Give that file."
    return (
        f"Its MLmodel has the flavors {listing(map(str, flavors))}, which only MLflow loads. "
        "Export the model to ONNX, or give module:function for a function that asks it."
    )


def _can_answer(model: Any) -> bool:
    return hasattr(model, "predict") or callable(model) or isinstance(model, PointsTable)


def _from_file(path: Path, trusted: Collection[str]) -> Any:
    suffix = path.suffix.lower()
    plugins.make_importable()  # A saved pipeline only names the user's own steps.
    try:
        if suffix == ".skops":
            return _from_skops(path, trusted)
        if is_xgboosts(path):
            return _from_xgboost(path)
        if suffix in (".csv", ".tsv", ".xlsx"):
            return PointsTable.from_csv(path)
        if suffix == ".onnx":
            return as_askable(path)
        if suffix in (".cbm", ".cb"):
            return _from_catboost(path)
        if _PICKLES.intersection(map(str.lower, path.suffixes)):
            terminal.note(f"A joblib file runs code when loaded; use {path} only if you trust it.")
            return joblib.load(path)
        if suffix in (".txt", ".lgb", ".model"):
            return _from_lightgbm(path)
    except ModelError:
        raise
    except ModuleNotFoundError as error:
        raise ModelError(
            f"{path}: loading it needs the module {error.name!r}. Install it, or add its folder "
            "to PYTHONPATH. If it is none of yours, another version of a library saved the model "
            f"(scikit-learn is {sklearn.__version__} here)."
        ) from error
    except Exception as error:  # A damaged file can raise anything.
        first_line = str(error).partition("\n")[0]
        reason = f"{type(error).__name__}: {first_line[:200]}"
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
    with path.open("rb") as file:
        if re.match(rb'\s*\{\s*"(ctr_data|features_info|name"\s*:\s*"tree)', file.read(100)):
            raise ModelError(
                f"{path}: it is CatBoost's or LightGBM's JSON, and only xgboost's is read. Write a "
                ".cbm or .txt file with save_model."
            )
    import xgboost

    try:
        booster = xgboost.Booster(model_file=bytearray(path.read_bytes()))
    except xgboost.core.XGBoostError as error:
        raise ModelError(
            f"{path}: xgboost {xgboost.__version__} cannot load it. Write it with save_model, not "
            "dump_model."
        ) from error
    learner = json.loads(booster.save_config())["learner"]
    objective, best = learner["objective"]["name"], booster.attr("best_iteration")
    # An estimator stops at the best round of early stopping, and marks its files. A Booster does
    # neither, but an estimator's own Booster may have written the file.
    has_trees = learner["gradient_booster"]["name"] != "gblinear"
    if best is not None and has_trees and booster.attr("scikit_learn") is None:
        used, rounds = int(best) + 1, booster.num_boosted_rounds()
        if used < rounds:
            raise ModelError(
                f"{path}: it has {rounds} rounds and a best_iteration of {best}, and does not say "
                f"which decides. For the first {used}, as an XGBClassifier predicts, write it with "
                f"booster[:{used}].save_model(...). For all, as a Booster predicts, write it with "
                f"booster[:{rounds}].save_model(...)."
            )
    kind = xgboost.XGBClassifier if objective in _LABEL_OBJECTIVES else xgboost.XGBRegressor
    model = kind(objective=objective)  # Version 2.0 does not take it from the file.
    booster.set_attr(scikit_learn=None)
    model.load_model(booster.save_raw("ubj"))
    return model


def _from_lightgbm(path: Path) -> Any:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not text.startswith("tree\n"):
        raise ModelError(f"{path}: it is not what LightGBM's save_model writes. Give {_FORMATS}.")
    # Its last line holds the labels of categories, without which it would predict otherwise.
    if "\nend of trees" not in text or ("\nparameters:" in text and "\nend of param" not in text):
        raise ModelError(f"{path}: the file is cut short. Save the model again.")
    import lightgbm

    # Given the trees' sizes, it reads them in threads, where a fault would end the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _from_catboost(path: Path) -> Any:
    import catboost

    has_classes = len(catboost.CatBoost().load_model(str(path)).classes_) > 0
    model = catboost.CatBoostClassifier() if has_classes else catboost.CatBoostRegressor()
    return model.load_model(str(path))


def _from_module(reference: str) -> tuple[Any, Path | None]:
    try:
        model, module = plugins.load(reference, search_first=True)
    except ReachsetError as error:
        raise ModelError(str(error)) from error
    if inspect.isclass(model) or not _can_answer(model):
        raise ModelError(
            f"{reference} is neither a fitted model nor a function from a table to labels."
        )
    source = getattr(module, "__file__", None)
    return model, Path(source) if source and Path(source).is_file() else None
