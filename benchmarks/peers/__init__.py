"""Runs other packages in an environment of their own, since their pins clash with ours.

Each `run_*.py` here is a script for that environment. It reads a request as JSON and writes its
answers and CPU times as JSON.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
ENVIRONMENT = HERE.parent.parent / ".venv-peers"
REACHML, TREECF, OCEAN = "0.2.0a1", "0.3.2", "2.0.7"


def ask(peer, request, python=None):
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "request.json"), Path(folder, "answer.json")
        asked.write_text(json.dumps(request))
        _run(python or _python(), HERE / f"run_{peer}.py", asked, answered, cwd=folder)
        return json.loads(answered.read_text())


@cache
def _python():
    python = ENVIRONMENT / "bin/python"
    if not python.exists():
        _run(sys.executable, "-m", "venv", ENVIRONMENT)
    # The forest is handed over as a pickle, which needs the same scikit-learn on both sides.
    pins = {"reachml": REACHML, "treecf": TREECF, "scikit-learn": version("scikit-learn")}
    packages = [f"{name}=={pin}" for name, pin in pins.items()]
    _run(python, "-m", "pip", "install", "scipy", "cplex", *packages)
    return python


@cache
def ocean_python(environment):
    """OCEAN needs Python 3.12, which micromamba brings from conda-forge."""
    python = environment.absolute() / "bin/python"
    if not python.exists():
        if not shutil.which("micromamba"):
            raise SystemExit(
                f"Install micromamba, or make {environment} a Python 3.12 environment."
            )
        _run("micromamba", "create", "-yp", environment, "-c", "conda-forge", "python=3.12", "pip")
    pins = [f"{name}=={version(name)}" for name in ("scikit-learn", "xgboost")]
    _run(python, "-m", "pip", "install", f"oceanpy=={OCEAN}", *pins)
    return python


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{' '.join(map(str, command))}` failed:\n{done.stderr}")
