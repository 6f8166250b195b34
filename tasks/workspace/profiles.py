"""A profile is the demo's params.yaml with overlays. They are merged as text, which preserves comments and layout."""

import re

import yaml

from t2f_tasks.workspace.params import Params
from t2f_tasks.workspace.paths import TEMPLATES

_OVERLAYS = {"demo": (), "small": ("small",), "gpu": ("small", "gpu"), "paper": ("small", "paper")}


def render_profile(profile: str) -> str:
    """The complete params.yaml of `profile`."""
    text = (TEMPLATES / "demo.yaml").read_text(encoding="utf-8")
    for name in _OVERLAYS[profile]:
        text = apply_overlay(text, (TEMPLATES / f"profiles/{name}.yaml").read_text(encoding="utf-8"))
    return text


def load_profile(profile: str) -> Params:
    """The validated parameters of `profile`."""
    return Params.model_validate(yaml.safe_load(render_profile(profile)))


def apply_overlay(base: str, overlay: str, indent: str = "") -> str:
    """Merge the YAML block mapping `overlay` into `base`. The keys of both are indented by `indent`.

    A new key is inserted after its predecessor in `overlay`, or else first. The value `!delete` removes a key.
    """
    # Groups: preceding comment and blank lines, key, inline value, inline comment, nested lines.
    pattern = re.compile(rf"((?:#.*\n|\n)*){indent}([^\s:]+):(.*?)(  #.*)?\n((?:{indent} .*\n)*)")
    entries = {match[2]: match for match in pattern.finditer(base)}
    texts = {key: match[0] for key, match in entries.items()}
    keys = list(entries)
    index = 0
    for match in pattern.finditer(overlay):
        header, key, value, comment, body = match.groups("")
        if key in entries:
            base_header, _, _, base_comment, base_body = entries[key].groups("")
            header = header if header.strip() else base_header
            if base_body or not body:  # the comment on a scalar does not describe a mapping that replaces it
                comment = comment or base_comment
            if base_body and body and not body.lstrip().startswith("-"):
                body = apply_overlay(base_body, body, f"{indent}  ")
        else:
            keys.insert(index, key)
        texts[key] = "" if value == " !delete" else f"{header}{indent}{key}:{value}{comment}\n{body}"
        index = keys.index(key) + 1
    return "".join(texts[key] for key in keys)
