"""Write parameters.md from the config classes and their attribute docstrings. `make docs` runs this."""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from t2f_core.config import BaseConfig
from t2f_tasks.workspace.params import Params

REFERENCE_PATH = Path(__file__).with_name("parameters.md")
_INTRODUCTION = """# Parameters

Every key of `params.yaml`. `t2f init` writes a [profile's](pipeline.md#profiles) values. A key without a default is
required, and an unknown key is an error. `kimg` means thousands of examples. Each study has [its own file](studies.md).

`make docs` generates this page from the attribute docstrings of the config classes; edit those, not the page.
"""
_BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


class Parameter(NamedTuple):
    section: str
    key: str
    field: FieldInfo
    description: str


def list_parameters(config_class: type[BaseConfig] = Params, section: str = "") -> Iterator[Parameter]:
    """The keys of `config_class`, which is at the dotted path `section`, then those of its nested sections."""
    nested_sections = {}
    for name, field in config_class.model_fields.items():
        key = f"{section}.{name}".lstrip(".")
        nested_class = _find_config_class(field.annotation)
        if nested_class:
            nested_sections[f"{key}.NAME" if get_origin(field.annotation) is dict else key] = nested_class
        # A mapper's `kind` has one possible value, and identifies it in stored models.
        if name != "kind" and (section or not nested_class):
            yield Parameter(section, key, field, _read_docstrings(config_class).get(name, ""))
    for key, nested_class in nested_sections.items():
        yield from list_parameters(nested_class, key)


def render_reference() -> str:
    """The text of parameters.md: one table per section."""
    lines = [_INTRODUCTION.rstrip()]
    for section, parameters in groupby(list_parameters(), lambda parameter: parameter.section):
        lines += ["", f"## `{section}`" if section else "## Top level", ""]
        lines += ["| Key | Type | Default | Description |", "| --- | --- | --- | --- |"]
        for _, key, field, description in parameters:
            default = "" if field.is_required() else _format_value(field.get_default(call_default_factory=True))
            cells = [f"`{key.rpartition('.')[2]}`", _format_type(field), default, description.replace("|", r"\|")]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _find_config_class(annotation: Any) -> type[BaseConfig] | None:
    classes = [each for each in (annotation, *get_args(annotation)) if isinstance(each, type)]
    return next((each for each in classes if issubclass(each, BaseConfig)), None)


@cache
def _read_docstrings(config_class: type) -> dict[str, str]:
    """The attribute docstrings of `config_class` and its bases. pydantic would parse them on every import."""
    docstrings = {}
    for base in reversed([each for each in config_class.__mro__ if issubclass(each, BaseConfig)]):
        for statement, following in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docstrings[name] = " ".join(text.split())
    return docstrings


def _format_value(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _format_type(field: FieldInfo) -> str:
    if _find_config_class(field.annotation):
        if get_origin(field.annotation) is dict:
            return "sections by name"
        return "section or null" if type(None) in get_args(field.annotation) else "section"
    return _format_schema(TypeAdapter(field.rebuild_annotation()).json_schema())


def _format_schema(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return _format_schema(next(iter(schema["$defs"].values())))
    if "anyOf" in schema:
        return " or ".join(map(_format_schema, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(map(_format_value, schema.get("enum") or [schema["const"]]))
    if schema["type"] == "array":
        return f"list of {_format_schema(schema['items'])}"
    if schema["type"] == "object":
        return f"mapping to {_format_schema(schema['additionalProperties'])}"
    bounds = ", ".join(f"{symbol} {schema[name]:g}" for name, symbol in _BOUNDS.items() if name in schema)
    return f"{schema['type']} {bounds}".strip()


if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
