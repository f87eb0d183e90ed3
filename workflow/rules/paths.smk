# Where things are: the files that several rules share, and the code that results depend on.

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
    """Files of the package, as inputs, so that editing one reruns the rules that use it."""
    package = Path(reachset.__file__).parent
    return sorted(str(path) for pattern in patterns for path in package.glob(pattern))


SETS_CODE = code("actions/*.py", "sets/*.py")
BASELINES_CODE = code("study/baselines/*.py", "study/methods.py")
AUDIT_CODE = SETS_CODE + code("mip/*.py", "models/**/*.py", "engines/**/*.py", "auditing/*.py")
TRAINING_CODE = code(
    "study/splitting.py", "study/training.py", "study/fitting.py", "study/searches.py"
)
