"""The exact engines, and the choice among them."""
