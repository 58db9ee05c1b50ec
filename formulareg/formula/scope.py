"""Find the caller's variables, and copy those that a fit must keep as they were."""

import copy
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from numbers import Number
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from formulareg.errors import user_frame

SETTINGS = (Number, str, list, tuple, dict, np.ndarray)  # the plain data in a module or a class
_LIBRARIES = (str(Path(__file__).parents[1]), str(Path(copy.__file__).parent))


def callers_variables() -> Mapping[str, Any]:
    """Return the variables that are visible where the user called the library.

    A comprehension, a lambda or an inner function also sees those of the function around it.
    """
    frame = user_frame()[0]
    scopes, code, outer = [frame.f_locals], frame.f_code, frame.f_back
    while outer is not None and code.co_qualname != code.co_name:
        if any(constant is code for constant in outer.f_code.co_consts):
            scopes, code = [*scopes, outer.f_locals], outer.f_code
        outer = outer.f_back
    return ChainMap(*scopes, frame.f_globals)


def is_users(code: CodeType) -> bool:
    """Tell the user's own code from that of Python and of installed libraries."""
    path = code.co_filename
    return not (path.startswith(_LIBRARIES) or "site-packages" in path or "dist-packages" in path)


def users_code(*functions: Any) -> set[CodeType]:
    """Return the user's own code among these functions, and among those that they call."""
    found: set[CodeType] = set()
    waiting = list(functions)
    while waiting:
        if not callable(function := waiting.pop()):
            continue
        if isinstance(function, partial | np.vectorize):
            waiting.append(function.func if isinstance(function, partial) else function.pyfunc)
        elif isinstance(function, MethodType):
            waiting.append(function.__func__)
        elif not isinstance(function, FunctionType):
            if isinstance(type(function).__call__, FunctionType):
                waiting.append(type(function).__call__)
        elif (code := function.__code__) not in found and is_users(code):
            found.add(code)
            waiting += map(function.__globals__.get, names_in(code))
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # the variable has no value yet
                    waiting.append(cell.cell_contents)
    return found


class FrozenFunction(partial[Any]):
    """A function of the user's, with its own copy of the variables that it reads."""

    original: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.original,)  # pickle knows a function only by its name


def snapshot(value: Any) -> Any:
    """Return a copy of one of the caller's variables, which later changes cannot reach."""
    copied = _copied(value, {})
    if isinstance(value, FunctionType) and copied is not value:
        copied = FrozenFunction(copied)
        copied.original = value
    return copied


def _copied(value: Any, done: dict[int, Any], attributes: frozenset[str] = frozenset()) -> Any:
    """Copy a value. Of a module or a class, only the settings among `attributes` are copied."""
    if value is None or id(value) in done:
        return done.get(id(value))
    if isinstance(value, FunctionType):
        return _copied_function(value, done) if is_users(value.__code__) else value
    with suppress(Exception):  # an open file, for one, cannot be copied
        if not isinstance(value, ModuleType | type):
            return copy.deepcopy(value)
        read = {name: vars(value)[name] for name in attributes & vars(value).keys()}
        if settings := {k: copy.deepcopy(v) for k, v in read.items() if isinstance(v, SETTINGS)}:
            if isinstance(value, type):
                return type(value.__name__, (value,), settings)
            module = ModuleType(value.__name__)
            vars(module).update(vars(value) | settings)
            return module
    return value


def _copied_function(function: FunctionType, done: dict[int, Any]) -> FunctionType:
    code, cells = function.__code__, function.__closure__ or ()
    names = names_in(code)
    variables = {name: function.__globals__.get(name) for name in ("__builtins__", "__name__")}
    closure = tuple(CellType() for _ in cells)
    result = done[id(function)] = FunctionType(code, variables, closure=closure)  # it may recurse
    for name in names & function.__globals__.keys():
        variables[name] = _copied(function.__globals__[name], done, names)
    for ours, theirs in zip(closure, cells, strict=True):
        with suppress(ValueError):  # the variable has no value yet
            ours.cell_contents = _copied(theirs.cell_contents, done, names)
    result.__defaults__ = _copied(function.__defaults__, {})
    result.__kwdefaults__ = _copied(function.__kwdefaults__, {})
    vars(result).update(vars(function))
    return result


@lru_cache(maxsize=256)
def names_in(*codes: CodeType) -> frozenset[str]:
    """Return the global names and the attributes that some code reads, and its text in quotes."""
    constants = [constant for code in codes for constant in code.co_consts]
    inner = [constant for constant in constants if isinstance(constant, CodeType)]
    texts = frozenset(repr(constant) for constant in constants if isinstance(constant, str))
    return texts.union(*(code.co_names for code in codes), *map(names_in, inner))
