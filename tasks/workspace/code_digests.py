"""Digests of the code that determines each stage's outputs: its imports, their data files and its config classes."""

import inspect
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, get_args

import grimp

from t2f_core.config import BaseConfig
from t2f_core.io.files import compute_digest, compute_file_digest
from t2f_tasks.workspace.params import Params
from t2f_tasks.workspace.paths import PACKAGES
from t2f_tasks.workspace.stage_table import load_stage_table

# Imports of these modules are not followed. The stage table does not affect results, and `params` imports every
# component's config, of which a stage gets only the classes of its own keys.
_EXCLUDED_MODULES = ("t2f_tasks.workspace.params", "t2f_tasks.workspace.stage_table")
# The files that a module reads, as glob patterns relative to its directory.
_DATA_PATTERNS = {
    "t2f_core.attributes.concepts": ("concepts.yaml",),
    "t2f_core.data.grammar": ("**/*.yaml", "**/*.txt"),
    "t2f_core.metrics.free_form": ("prompts/*.jsonl",),
    "t2f_core.report.page": ("*.jinja",),
    "t2f_tasks.registry.versions": ("served_model.py",),
}


def compute_code_digests(mapper_names: Sequence[str]) -> dict[str, dict[str, str]]:
    """The digests by file or class name, for each study, stage and variant of a stage in `mapper_names`."""
    graph = grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)
    digest_module = cache(_digest_module)
    lists: dict[str, dict[str, str]] = {}
    for stage_name, spec in load_stage_table().items():
        name, _, study_step = stage_name.partition("/")
        root_module = f"t2f_tasks.{'studies' if study_step else 'stages'}.{name}"
        for variant in ["", *mapper_names] if spec.per_mapper else [""]:
            excluded = [f"t2f_core.mapper.{mapper}" for mapper in mapper_names if variant and mapper != variant]
            excluded += [] if name == "register" else ["t2f_tasks.tracking"]  # tracking affects no other stage
            digests = lists.setdefault(f"{name}@{variant}" if variant else name, {})
            for module in _find_imported_modules(graph, root_module, [*_EXCLUDED_MODULES, *excluded]):
                digests |= digest_module(module)
            for key in spec.parameter_keys:
                for config_class in _find_key_classes(re.sub(r"\$\{\w+\}", variant, key).rstrip(".")):
                    digests[f"{config_class.__module__}:{config_class.__name__}"] = _digest_class(config_class)
    return {name: dict(sorted(digests.items())) for name, digests in lists.items() if name not in ("link", "code")}


def _find_imported_modules(graph: grimp.ImportGraph, root_module: str, excluded: Sequence[str]) -> set[str]:
    """`root_module` and its transitive imports, without the `excluded` modules and packages."""
    prefixes = tuple(f"{name}." for name in excluded)
    modules = {root_module}
    pending = [root_module]
    while pending:
        importer = pending.pop()
        # Shared code imports every mapper but runs only one. A mapper that imports another one does run its code.
        is_mapper = importer.startswith("t2f_core.mapper.") and importer.count(".") > 2
        for module in graph.find_modules_directly_imported_by(importer) - modules:
            if is_mapper or not f"{module}.".startswith(prefixes):
                modules.add(module)
                pending.append(module)
    return modules


def _digest_module(module: str) -> dict[str, str]:
    """The digests of the source file of `module` and of its data files, by installed name."""
    package, *parts = module.split(".")
    stem = PACKAGES[package].joinpath(*parts)
    path = stem / "__init__.py" if (stem / "__init__.py").is_file() else stem.with_suffix(".py")
    files = [path, *(file for pattern in _DATA_PATTERNS.get(module, ()) for file in path.parent.glob(pattern))]
    return {f"{package}/{file.relative_to(PACKAGES[package]).as_posix()}": compute_file_digest(file) for file in files}


def _find_key_classes(key: str) -> list[type]:
    """The config classes under the dotted `key` of params.yaml; for a scalar, the class that declares it."""
    annotation: Any = Params
    for name in key.split("."):
        section = annotation
        if name not in section.model_fields:  # an added mapper, whose config class is among its imports
            return []
        annotation = section.model_fields[name].annotation
    return list(_find_nested_classes(annotation)) or ([] if section is Params else [section])


def _find_nested_classes(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and issubclass(annotation, BaseConfig):
        yield from (base for base in annotation.__mro__ if issubclass(base, BaseConfig))
        for field in annotation.model_fields.values():
            yield from _find_nested_classes(field.annotation)
    for argument in get_args(annotation):
        yield from _find_nested_classes(argument)


@cache
def _digest_class(config_class: type) -> str:
    return compute_digest(inspect.getsource(config_class))
