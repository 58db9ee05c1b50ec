"""Tail areas and adjustments of p-values that both models and tests of counts use."""
