"""Tests on counts.

`contingency` and `goodness_of_fit` hold the tests, and never import each other. They share
`counting` (the observed counts), `labels`, `result` and `pvalues`.
"""
