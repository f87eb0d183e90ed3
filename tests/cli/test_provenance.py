import hashlib
import importlib
import sys
import threading
from importlib.metadata import version

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from reachset.cli.provenance import library_versions, own_modules

SOURCES = {
    "bank/__init__.py": "",
    "bank/steps.py": (
        "import functools, json, numpy\n"
        "from . import rates\n"
        "def scaled(X):\n"
        "    from bank_extras.late import factor\n"
        "    import rich, not_installed\n"
        "    return X * factor\n"
        "@functools.cache\n"
        "def cached(X): return X\n"
        "class Wrapper:\n"
        "    def predict(self, X): return X\n"
        "def closure(): return lambda X: X\n"
    ),
    "bank/rates.py": "from bank.steps import *\n",
    "bank/unused.py": "",
    "bank_extras/late.py": "factor = 2\nraise SystemExit('never to be run')\n",
}
BEHIND = {
    "bank": "bank/__init__.py",
    "bank.rates": "bank/rates.py",
    "bank.steps": "bank/steps.py",
    "bank_extras.late": "bank_extras/late.py",
}


@pytest.fixture
def steps(tmp_path, monkeypatch):
    for name, text in SOURCES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("bank.steps")
    for name in BEHIND:
        sys.modules.pop(name, None)


def unpicklable(steps):
    model = steps.Wrapper()
    model.lock, model.itself, model.library = threading.Lock(), model, np
    return model


@pytest.mark.parametrize(
    "model",
    [
        lambda steps: make_pipeline(FunctionTransformer(steps.scaled), LogisticRegression()),
        lambda steps: np.array([None, steps.scaled]),
        lambda steps: steps.Wrapper().predict,
        lambda steps: steps.cached,
        lambda steps: steps.closure(),
        unpicklable,
    ],
)
def test_the_users_modules_are_found_wherever_a_model_holds_them(steps, model):
    hashes = {name: hashlib.sha256(SOURCES[at].encode()).hexdigest() for name, at in BEHIND.items()}
    assert own_modules(model(steps)) == hashes


def test_a_function_leads_to_the_model_that_its_module_loaded(steps, tmp_path):
    joblib.dump(FunctionTransformer(steps.scaled), tmp_path / "step.joblib")
    source = f"import joblib\nstep = joblib.load({str(tmp_path / 'step.joblib')!r})\n"
    (tmp_path / "bank/unused.py").write_text(f"{source}def decide(X): return step.transform(X)")
    decide = importlib.import_module("bank.unused").decide
    assert own_modules(decide).keys() == {"bank.unused", *BEHIND}
    del sys.modules["bank.unused"]


def test_libraries_go_by_their_versions(steps):
    fitted = make_pipeline(FunctionTransformer(np.log1p), LogisticRegression())
    assert own_modules(fitted.fit([[0], [1]], [0, 1])) == {}
    assert library_versions(fitted)["scikit-learn"] == version("scikit-learn")
    assert "rich" not in library_versions(fitted)
    assert library_versions(steps.scaled)["rich"] == version("rich")
