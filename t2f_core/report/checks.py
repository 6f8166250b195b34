"""The checks that tell a reader how far a run's scores can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from t2f_core.report.labels import Label, get_mapper_label
from t2f_core.report.verdict import MapperComparison

MIN_TEST_PHOTOS = 1000


class Check(NamedTuple):
    passed: bool
    message: Label


def run_checks(metrics: Mapping[str, Any], comparisons: Sequence[MapperComparison]) -> list[Check]:
    """Check `metrics`, the contents of reports/metrics.json, and `comparisons`. Failed checks come first."""
    held_out = metrics["held_out"].values()
    checks = [
        _check_data(metrics["protocol"]["synthetic"]),
        _check_sample_size(min(entry["sides"]["test"]["scored_photos"] for entry in held_out)),
        _check_overlap(all(entry["complete"] for entry in held_out)),
    ]
    if comparisons:
        checks.append(_check_text_gain({k: v for each in comparisons for k, v in each.text_gain_bounds.items()}))
    return sorted(checks, key=lambda check: check.passed)


def _check_data(is_synthetic: bool) -> Check:
    if is_synthetic:
        en = "The photos are synthetic. The scores show that the pipeline works, and say nothing about real faces."
        return Check(False, Label(en, "照片是合成的。分数只能说明流水线可以运行，不代表真实人脸上的效果。"))
    return Check(True, Label("Scored on real photos.", "在真实照片上评测。"))


def _check_sample_size(photo_count: int) -> Check:
    if photo_count < MIN_TEST_PHOTOS:
        en = f"Only {photo_count} test photos. Under {MIN_TEST_PHOTOS:,}, intervals are wide and FID is inflated."
        zh = f"测试照片只有 {photo_count} 张。少于 {MIN_TEST_PHOTOS:,} 张时，区间较宽，FID 偏高。"
        return Check(False, Label(en, zh))
    return Check(True, Label(f"{photo_count:,} test photos.", f"测试照片共 {photo_count:,} 张。"))


def _check_overlap(is_provenance_complete: bool) -> Check:
    if is_provenance_complete:
        return Check(True, Label("No scored person was seen in training.", "参与评测的人均未出现在训练数据中。"))
    en = "A checkpoint has no record of its training photos, which may include scored ones."
    return Check(False, Label(en, "有一个检查点没有训练照片的记录，其中可能包含评测照片。"))


def _check_text_gain(lower_bounds: Mapping[str, float]) -> Check:
    labels = [get_mapper_label(name) for name, bound in lower_bounds.items() if bound <= 0]
    if labels:
        en = f"Not shown to follow the text better than chance: {', '.join(label.en for label in labels)}."
        return Check(False, Label(en, f"未能证明比随机水平更符合描述：{'、'.join(label.zh for label in labels)}。"))
    return Check(
        True, Label("Each mapper follows the text better than chance.", "各映射器都显著地比随机水平更符合描述。")
    )
