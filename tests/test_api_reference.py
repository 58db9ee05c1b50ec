import doctest
import inspect

import pytest

import formulareg as fr
from docs import make_api

LISTED = [name for names in make_api.TOPICS.values() for name in names.split()]


def test_the_page_is_up_to_date():
    written = make_api.PAGE.read_text(encoding="utf-8")
    assert written == make_api.page(), "run python docs/make_api.py"


def test_every_public_name_is_listed_once():
    public = [name for name in fr.__all__ if name != "datasets"]
    assert sorted(LISTED) == sorted(public + [f"datasets.{name}" for name in fr.datasets.__all__])


def test_everything_public_has_a_docstring_and_unless_a_property_an_example():
    things = {name: make_api.find(name) for name in LISTED}
    for name, cls in list(things.items()):
        if inspect.isclass(cls):
            things |= {f"{name}.{key}": found for key, found in make_api.members(cls).items()}
    assert {"Model.params", "LinearModel.rsquared"} <= things.keys()
    assert [name for name, thing in things.items() if not thing.__doc__] == []
    runnable = {name: thing for name, thing in things.items() if not make_api.is_property(thing)}
    assert [name for name, thing in runnable.items() if ">>>" not in thing.__doc__] == []


# These classes go by the name of their package, and so doctest does not find their methods.
METHODS = {
    f"{cls.__name__}.{name}": method
    for cls in map(make_api.find, LISTED)
    if cls.__module__ in ("formulareg", "formulareg.model")
    for name, method in vars(cls).items()
    if inspect.isfunction(method) and not name.startswith("_")
}


@pytest.mark.parametrize("name", METHODS)
def test_the_examples_of_a_models_methods(name):
    examples = doctest.DocTestParser().get_doctest(METHODS[name].__doc__, {}, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    failed, attempted = runner.run(examples)
    assert attempted
    assert not failed
