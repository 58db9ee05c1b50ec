"""Predictions, their intervals, and the way back from a transformed response."""
