import subprocess
import sys

import pytest

AUDITS = """
import sys
import pandas as pd
from sklearn.linear_model import LogisticRegression
from reachset import ActionSet, audit
import reachset.cli.model_files

def imported():
    optional = {"xgboost", "lightgbm", "catboost", "interpret", "optbinning", "imblearn", "toad"}
    optional |= {"feature_engine", "category_encoders", "statsmodels", "patsy", "formulaic"}
    optional |= {"onnx", "onnxruntime"}
    return sorted(optional & set(sys.modules))

X, y = pd.DataFrame({"x": [0, 1, 2, 3]}), [0, 0, 1, 1]
x = {"type": "integer", "bounds": [0, 3], "actionable": True}
actions = ActionSet.from_dict({"features": {"x": x}})
audit(LogisticRegression().fit(X, y), X, actions, favorable=1)
audit(lambda table: table.x > 1, X, actions)
print(imported())

import catboost
model = catboost.CatBoostClassifier(2, verbose=0, allow_writing_files=False, thread_count=1)
audit(model.fit(X, y), X, actions, favorable=1)
print(imported())
"""


@pytest.mark.long
def test_an_optional_library_is_imported_only_if_the_model_is_its_own():
    shown = subprocess.run([sys.executable, "-c", AUDITS], check=True, capture_output=True)
    assert shown.stdout.decode().splitlines() == ["[]", "['catboost']"]
