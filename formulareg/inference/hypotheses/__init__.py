"""Tests of coefficients, of terms and of nested models."""
