"""Parse a formula, and evaluate its expressions on columns."""
