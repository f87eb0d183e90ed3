"""The reader of each library. None of the libraries is imported unless the model is theirs."""

from typing import Any

from reachset.converted import Unconvertible
from reachset.readers import from_catboost, from_lightgbm, from_sklearn, from_xgboost
from reachset.readers.inputs import TracedInputs
from reachset.readers.reader import Reader
from reachset.readers.reading import Reading
from reachset.readers.steps import after_steps
from reachset.readers.wrappers import package_of, require_unaltered, unwrap

# scikit-learn comes last, since the others' classes extend its own.
READERS = (from_xgboost.READER, from_lightgbm.READER, from_catboost.READER, from_sklearn.READER)


def reader_of(part: Any) -> Reader:
    packages = {package_of(kind) for kind in type(part).__mro__}
    return next((reader for reader in READERS if reader.library in packages), Reader("unknown"))


def read(model: Any, inputs: TracedInputs) -> Reading:
    """Converts a model, or a model inside another, given what reaches it."""
    chain = unwrap(model)
    *steps, estimator = chain.steps
    reader = reader_of(estimator)
    if reader.read is None:
        raise Unconvertible(f"a {type(estimator).__name__} is not a known linear or tree model")
    if len(getattr(reader.face(estimator), "classes_", ())) != 2:
        raise Unconvertible("the model is not a classifier with two classes")
    inputs = after_steps(steps, inputs)
    if len(inputs.traces) != getattr(estimator, "n_features_in_", len(inputs.traces)):
        raise Unconvertible("the columns that reach the estimator could not be followed")
    reading = reader.read(estimator, inputs)
    for part in (*chain.wrappers, estimator):
        require_unaltered(part, reader.library)
    return reading
