# Where things are: the files that several rules share, and the code that results depend on.

import hashlib
from importlib.metadata import version
from pathlib import Path

import reachset

RESULTS = Path(STUDY.results).as_posix()
LOGS = f"{RESULTS}/logs"
FEATURES = f"{RESULTS}/features/{{dataset}}.parquet"
LABELS = f"{RESULTS}/labels/{{dataset}}.parquet"
MODEL = f"{RESULTS}/models/{{dataset}}/{{model}}.joblib"
PREDICTIONS = f"{RESULTS}/models/{{dataset}}/{{model}}.predictions.parquet"


wildcard_constraints:
    dataset="|".join(STUDY.datasets),
    model="[a-z_]+",
    shard=r"\d+-\d+",


def action_set_file(wildcards):
    return STUDY.datasets[wildcards.dataset].actions


def code(*patterns):
    """A digest of files of the package, and of the libraries' versions, for a rule's params.

    As inputs they would slow the scheduler, which keeps measuring those of every waiting job.
    """
    package = Path(reachset.__file__).parent
    files = sorted(path for pattern in (*patterns, *EVERY_JOB) for path in package.glob(pattern))
    return hashlib.sha256(b"".join([VERSIONS, *map(Path.read_bytes, files)])).hexdigest()


LIBRARIES = ["dice-ml", "highspy", "numpy", "pandas", "scikit-learn", "scipy", "xgboost"]
VERSIONS = " ".join(map(version, LIBRARIES)).encode()
EVERY_JOB = ["study/jobs.py", "study/shards.py", "study/outputs.py", "sets/distinct.py"]
SETS = [
    "actions/*.py",
    "binding/*.py",
    "labels.py",
    "sets/*.py",
    "mip/*.py",
    "study/set_summary.py",
]
AUDIT = [*SETS, "models/*.py", "readers/*.py", "converted/*.py", "engines/**/*.py", "auditing/*.py"]
METHODS = [*AUDIT, "study/baselines/*.py", "study/methods.py"]
THEOREM4 = ["guarantee.py", "study/theorem4.py"]
TRAINING = ["study/splitting.py", "study/training.py", "study/fitting.py", "study/searches.py"]
