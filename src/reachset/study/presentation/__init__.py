"""Findings as tables, figures and a report."""
