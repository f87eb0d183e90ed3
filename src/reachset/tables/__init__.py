"""Read tables as people save them, and write them so that text stays text."""
