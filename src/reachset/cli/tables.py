from reachset.tables.columns import read_table  # noqa
