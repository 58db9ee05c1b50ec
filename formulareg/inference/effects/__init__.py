"""Adjusted means, their comparisons, and slopes."""
