from reachset.tables.spreadsheets import write_csv  # noqa
