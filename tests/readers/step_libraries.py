"""Steps of optional libraries. A test that asks for one is skipped without its library."""

import pytest


def _maker(package):
    def make(path, *arguments, **settings):
        module, _, name = f"{package}.{path}".rpartition(".")
        return getattr(pytest.importorskip(module), name)(*arguments, **settings)

    return make


feature_engine = _maker("feature_engine")
category_encoders = _maker("category_encoders")
imblearn = _maker("imblearn")
