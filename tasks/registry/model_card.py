"""A registered version's model card, in Markdown."""

import re
from collections.abc import Mapping
from typing import Any

from t2f_core.report.labels import get_mapper_label
from t2f_tasks.registry.candidate import Candidate

_USE = (
    "A face illustrates a description and identifies nobody: do not use one to find or accuse a person. What a text "
    "leaves unsaid follows the skews of the training data; `edit_leak_*` below measures two of them."
)
_TERMS = "The terms of its training data and of any imported checkpoint apply."
_STARTER_TERMS = "It builds on packaged weights derived from CelebA, so it is for non-commercial research only."


def render_model_card(candidate: Candidate) -> str:
    """The Markdown card of `candidate`: intended use, terms, origin and scores."""
    params = candidate.params
    tags = candidate.tags
    sources = params.data.sources
    origins = [params.generator.checkpoint, params.train_text.checkpoint, *(source.path for source in sources.values())]
    synthetic = " It learnt from, and was scored on, data that includes synthetic faces." * params.data.synthetic
    fields = {
        "Data": ", ".join(f"{_format_code(name)} (captions: {source.captions})" for name, source in sources.items()),
        "Data digest": _format_code(tags["data_digest"]),
        "Git commit": _format_code(tags["git_commit"]) if tags["git_commit"] else "none",
        "Weights digest": _format_code(candidate.weights),
        "Profile and seed": f"{_format_code(tags['profile'])}, {tags['seed']}",
        "Text backbone": f"{_format_code(params.models.text_backbone.model)}, which is not stored with the version",
        "Text encoder": _describe_training(params.train_text.checkpoint, params.train_text.total_kimg),
        "Generator": _describe_training(params.generator.checkpoint, params.generator.training.total_kimg),
        "Generator's commit": _format_code(tags.get("generator_commit") or "unknown"),
        "Mapper": _describe_training(None, params.train_mapper.model_dump()[candidate.system]["total_kimg"]),
    }
    parts = [
        f"# t2f: {get_mapper_label(candidate.system).en}",
        f"Draws faces from Chinese descriptions.{synthetic}",
        f"**Use.** {_USE}",
        f"**Terms.** {_TERMS}{f' {_STARTER_TERMS}' * bool({'starter', 'demo'} & set(origins))}",
        "## How it was made",
        "\n".join(f"- {name}: {value}" for name, value in fields.items()),
        "`params.yaml` beside the model holds every parameter.",
        "## Scores",
        f"On photos of {_format_code(tags['dataset'])} at {params.data.resolution} px, under the protocol "
        f"{_format_code(tags['protocol'])}. The floor ignores the text; the real value is that of the data's photos.",
        _describe_held_out(candidate.held_out),
        *(_format_score_table(split, scores) for split, scores in candidate.scores.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _format_code(text: str) -> str:
    """`text` as a Markdown code span, without the backticks and line breaks that could end the span."""
    return "`" + re.sub(r"[`\s]+", " ", text) + "`"


def _describe_training(checkpoint: str | None, total_kimg: float) -> str:
    trained = f"trained on {total_kimg * 1000:,.0f} examples"
    if not checkpoint:
        return f"{trained} from scratch"
    return f"{trained} from {_format_code(checkpoint)}" if total_kimg else f"{_format_code(checkpoint)}, unchanged"


def _describe_held_out(held_out: Mapping[str, Any] | None) -> str:
    if held_out is None:
        return "It is not recorded whether a checkpoint that the model started from trained on these photos."
    counts = [
        f"{split} {count['scored_photos']:,} scored and {count['excluded_photos']:,} left out"
        for split, count in held_out["sides"].items()
    ]
    summary = f"Photos of people that a part of the model trained on are left out: {'; '.join(counts)}."
    if held_out["complete"]:
        return f"{summary} The scored photos are held out."
    return f"{summary} A checkpoint has no record of its training photos, which may include scored ones."


def _format_score_table(split: str, scores: Mapping[str, Any]) -> str:
    rows = [[split.capitalize(), "Value", "Floor", "Real"], ["---"] * 4]
    for name, score in scores.items():
        values = (score[key] for key in ("value", "floor", "real"))
        rows.append([_format_code(name), *("" if value is None else str(value) for value in values)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
