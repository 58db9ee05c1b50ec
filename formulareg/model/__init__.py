"""The public classes and functions of models. Their methods document and delegate."""

from formulareg.model.linear import LinearModel

__all__ = ["LinearModel"]
