"""Where a table, an action set and a model meet: column order, dtypes and spellings."""
