"""Writes reference.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from pathlib import Path

import dppfit

SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def markdown(docstring):
    """A numpydoc docstring, without its examples."""
    text, *rest = SECTION.split(inspect.cleandoc(docstring or "").replace("``", "`"))
    parts = [text.strip()]
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title in ("Parameters", "Returns", "Attributes", "Raises"):
            entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body.strip())]
            lines = [
                f"- `{name}`" + (f": {' '.join(about.split())}" if about else "")
                for name, _, about in entries
            ]
            parts.append(f"{title}:\n\n" + "\n".join(lines))
        elif title != "Examples":
            parts.append(textwrap.dedent(body).strip())
    return "\n\n".join(filter(None, parts))


def heading(name, function):
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def describe_class(name, cls):
    doc = cls.__doc__
    is_built_by_users = "Parameters\n" in doc
    yield f"## {heading(name, cls.__init__) if is_built_by_users else f'`{name}`'}"
    yield markdown(doc)
    members = {key: value for key, value in vars(cls).items() if not key.startswith("_")}
    attributes = [
        f"- `{key}`: {' '.join(markdown(value.__doc__).split())}"
        for key, value in members.items()
        if hasattr(value, "__get__") and not callable(getattr(cls, key)) and is_described(value)
    ]
    if attributes:
        yield "\n".join(attributes)
    for key in members:
        method = getattr(cls, key)
        if inspect.isroutine(method) and callable(method) and is_ours(method):
            yield f"### {heading(f'{name}.{key}', method)}"
            yield markdown(method.__doc__)


def is_described(attribute):
    return attribute.__doc__ and not attribute.__doc__.startswith("Alias for field")


def is_ours(function):
    return function.__module__.startswith("dppfit") and not function.__name__.endswith("_request")


def reference():
    public = {name: getattr(dppfit, name) for name in dppfit.__all__}
    for name, function in vars(dppfit.plot).items():
        if inspect.isfunction(function) and function.__module__ == "dppfit.plot" and name[0] != "_":
            public[f"plot.{name}"] = function
    public["sklearn.DPPEstimator"] = dppfit.sklearn.DPPEstimator
    parts = ["# Reference", "Made from the docstrings, which also have examples."]
    for name, value in public.items():
        if inspect.isclass(value):
            parts += describe_class(name, value)
        else:
            parts += [f"## {heading(name, value)}", markdown(value.__doc__)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
