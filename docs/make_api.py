"""Write docs/api.md from the docstrings. Run it after changing anything public."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import formulareg as fr

PAGE = Path(__file__).with_name("api.md")
TOPICS = {
    "Every model": "Model Equation TestResult",
    "Linear models": "ols LinearModel ols_by GroupedModels",
    "Generalised linear models": "glm logit probit poisson GeneralizedLinearModel LackOfFitResult",
    "Curves": "nls NonlinearModel ChiSquareResult",
    "Robust regression": "rlm RobustLinearModel",
    "Choosing a model": "anova compare select_degree DegreeSelection",
    "Regression to the mean": "regression_to_mean RegressionToMean",
    "Contingency tables": (
        "chisq_independence IndependenceResult SurveyResult fisher_exact FisherResult odds_ratio "
        "risk_ratio risk_difference trend_test TrendResult ordinal_association mcnemar "
        "SymmetryResult kappa cmh_test StratifiedResult HomogeneityResult cramers_v chisq_power"
    ),
    "Goodness of fit": "chisq_gof chisq_gof_sample GoodnessOfFitResult",
    "Summaries": "Summary ResultFrame",
    "Data sets": "datasets.load datasets.names",
    "Errors": "FormularegError FormulaError DataError FormularegWarning",
}
INTRODUCTION = """# API reference

Every name is in `formulareg`. `help()` on a function, class or method also shows an example.
This page is written from the docstrings by `python docs/make_api.py`."""


def find(name):
    module, _, name = name.rpartition(".")
    return getattr(getattr(fr, module) if module else fr, name)


def own_classes(cls):
    """Return a class and its bases, less what every model has, which is described once."""
    shared = () if cls is fr.Model or not issubclass(cls, fr.Model) else fr.Model.__mro__
    return [b for b in cls.__mro__ if b.__module__.startswith("formulareg") and b not in shared]


def members(cls):
    """Return a class's public methods and properties, its own first."""
    found = {}
    for base in own_classes(cls):
        for name, member in vars(base).items():
            if not name.startswith("_") and (is_property(member) or inspect.isfunction(member)):
                found.setdefault(name, member)
    return found


def is_property(member):
    return isinstance(member, property | cached_property)


def sections(thing):
    """Split a NumPy-style docstring by heading. Its opening text has the heading ""."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing), flags=re.MULTILINE)
    return dict(zip(["", *parts[1::2]], parts[::2], strict=True))


def prose(text):
    paragraphs = text.replace("``", "`").strip().split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def entries(section):
    """Yield the names, type and text of each entry in a section of parameters or attributes."""
    for head, body in re.findall(r"^(\S.*)\n((?:[ ].*\n?|\n)*)", section + "\n", re.MULTILINE):
        names, _, kind = head.partition(" : ")
        yield names.split(", "), kind.removesuffix(", optional"), body


def bullets(found):
    lines = []
    for names, kind, text in found:
        quoted, text = ", ".join(f"`{name}`" for name in names), " ".join(prose(text).split())
        lines.append(f"- {quoted}{kind and f' ({prose(kind)})'}{text and f': {text}'}")
    return "\n".join(lines)


def attributes(cls):
    """Describe each attribute once, by the entry that it shares with the fewest others."""
    found = []
    for base in own_classes(cls):
        parts = sections(base)
        found += entries(parts.get("Attributes", parts.get("Parameters", "")))
    found += [([key], "", sections(m)[""]) for key, m in members(cls).items() if is_property(m)]
    best = {}
    for entry in sorted(found, key=lambda entry: len(entry[0])):
        for name in entry[0]:
            best.setdefault(name, entry)
    for entry in found:
        if names := [name for name in entry[0] if best[name] is entry]:
            yield names, *entry[1:]


def signature(function):
    whole = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in whole.parameters.values() if p.name != "self"]
    return str(inspect.Signature(plain)).replace("'", '"')


def describe_function(function):
    parts = sections(function)
    yield prose(parts[""])
    yield bullets(entries(parts.get("Parameters", "")))
    if "Returns" in parts:
        kind, _, text = parts["Returns"].partition("\n")
        yield f"Returns `{kind}`. {prose(text)}".strip()
    yield prose(parts.get("Notes", ""))


def describe_class(name, cls):
    yield prose(sections(cls)[""])
    yield bullets(attributes(cls))
    for key, member in members(cls).items():
        if not is_property(member):
            yield f"#### `{name}.{key}{signature(member)}`"
            yield from describe_function(member)


def blocks():
    yield INTRODUCTION
    yield "| Topic | Names |\n|---|---|\n" + "\n".join(
        f"| {topic} | "
        + ", ".join(f"[`{name}`](#{name.replace('.', '').lower()})" for name in names.split())
        + " |"
        for topic, names in TOPICS.items()
    )
    for topic, names in TOPICS.items():
        yield f"## {topic}"
        for name in names.split():
            yield f"### {name}"
            if inspect.isclass(thing := find(name)):
                yield from describe_class(name, thing)
            else:
                yield f"`{name}{signature(thing)}`"
                yield from describe_function(thing)


def page():
    return "\n\n".join(filter(None, blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
