"""Asking the user's real model, whatever it is."""

from reachset.models.predictor import Predictor

__all__ = ["Predictor"]
