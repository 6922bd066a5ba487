"""Standard errors, predictions, effects and tests, written once for all models."""
