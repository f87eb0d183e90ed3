from reachset.tables.labels import Labels  # noqa
