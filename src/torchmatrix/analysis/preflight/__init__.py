"""Predicting, with no GPU, whether a stack can work on a machine that is not here."""

from torchmatrix.analysis.preflight.predictor import Prediction, Predictor

__all__ = ["Prediction", "Predictor"]
