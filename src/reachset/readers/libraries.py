"""The reader of each library. None of the libraries is imported unless the model is theirs."""

from typing import Any

from reachset.readers import from_catboost, from_lightgbm, from_sklearn, from_xgboost
from reachset.readers.reader import Reader
from reachset.readers.wrappers import package_of

# scikit-learn comes last, since the others' classes extend its own.
READERS = (from_xgboost.READER, from_lightgbm.READER, from_catboost.READER, from_sklearn.READER)


def reader_of(part: Any) -> Reader:
    packages = {package_of(kind) for kind in type(part).__mro__}
    return next((reader for reader in READERS if reader.library in packages), Reader("unknown"))
