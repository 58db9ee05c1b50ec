"""Regression that resists outliers: MM estimation, and Huber's M-estimation."""
