"""The public classes and functions of models. Their methods document and delegate.

Stored files name each kind of model as a class of this package, wherever it is defined.
"""

from formulareg.model.generalized_result import GeneralizedLinearModel
from formulareg.model.linear import LinearModel
from formulareg.model.nonlinear import NonlinearModel
from formulareg.model.robust import RobustLinearModel

__all__ = ["GeneralizedLinearModel", "LinearModel", "NonlinearModel", "RobustLinearModel"]
