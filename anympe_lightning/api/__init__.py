"""The Python API that needs no Lightning."""

from anympe_lightning.api.predictor import Predictor

__all__ = ["Predictor"]
