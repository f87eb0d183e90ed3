from reachset.tables.groups import group_labels, parse_group  # noqa
