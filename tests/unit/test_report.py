"""The mappers' comparison, and the report's verdict, checks and tables."""

import re

import pandas as pd
import pytest
import torch

from t2f_core.metrics.comparison import compare_measurements
from t2f_core.metrics.measurement import Measurement
from t2f_core.metrics.scores import build_score
from t2f_core.report.curves import build_curve_table
from t2f_core.report.data_counts import build_data_table
from t2f_core.report.page import Example, ReportData, render_report
from t2f_core.report.tables import build_summary, format_csv
from t2f_core.report.verdict import MapperComparison
from t2f_tasks.tracking.metric_names import select_main_metrics

PHOTO_COUNT = 200
DATASET = "<b>faces"


def build_measurement(hit_count, shift, seed):
    """`hit_count` of the photos are hits, and the faces' features are offset from the photos' by `shift`."""
    real, features = (torch.randn(PHOTO_COUNT, 4, generator=torch.Generator().manual_seed(n)) for n in (100, seed))
    hits, shuffled_hits = ((torch.arange(PHOTO_COUNT) < count).double() for count in (hit_count, 100))
    return Measurement("adherence", hits, shuffled_hits, torch.ones(PHOTO_COUNT), features + shift, real)


def compare_with_baseline(hit_count, shift, baseline_hit_count=120):
    measurements = ([build_measurement(hit_count, shift, 1)], [build_measurement(baseline_hit_count, 1.0, 2)])
    return MapperComparison("flow", "paper", compare_measurements(*measurements))


def build_counts(captions):
    ingested = {DATASET: {"photos": 3, "people": 3, "captions": 0, "broken": 0, "photos_without_caption": 3}}
    return build_data_table(ingested, {DATASET: {"train": 2, "validation": 0, "test": 1}}, captions)


def build_metrics(*, synthetic=False, photo_count=2000, complete=True):
    def build_splits(fid, adherence):
        scores = {"fid2k": build_score("fid", fid), "adherence_captions": build_score("adherence", adherence)}
        return dict.fromkeys(("test", "validation"), scores | {"top1": build_score("r_precision", 0.25)})

    sides = {key: {"scored_photos": photo_count, "excluded_photos": 0} for key in ("test", "validation")}
    settings = ("profile", "seed", "resolution", "guidance", "device", "precision", "threads")
    return {
        "protocol": dict.fromkeys(settings, "1") | {"dataset": DATASET, "synthetic": synthetic},
        "mappers": {"paper": build_splits(40.0, None), "flow": build_splits(20.0, 0.8)},
        "held_out": {key: {"complete": complete, "sides": sides} for key in ("paper", "flow")},
        "text": {},
        "realism": {"reference": "test", "reference_photos": photo_count, "rows": []},
    }


def render_page(comparisons, champion=2, **metric_options):
    candidates = {
        name: {"version": n, "promoted": n == champion, "reason": ""} for n, name in enumerate(("paper", "flow"), 1)
    }
    origin = {"git_commit": "c0ffee", "data_digest": "d1ge57", "protocol": "p", "weights": "w"}
    report = ReportData(
        metrics=build_metrics(**metric_options),
        comparisons=comparisons,
        registry={"model": "t2f", "champion": champion, "champion_change": None, "candidates": candidates},
        origins=dict.fromkeys(candidates, origin),
        examples={name: [Example("<i>男人", 0, b"")] for name in ("flow", "paper")},
        curves={"generator": build_curve_table("generator", [])},
        data_counts=build_counts(pd.DataFrame({"source": DATASET, "author": "grammar", "photo": [0, 1] * 1800})),
        models=dict.fromkeys(("fid", "judge", "face_embedder"), "network"),
        generator=None,
    )
    return render_report(report)


def extract_summary_text(page, hidden_language):
    """The text of `page` before its section of faces, without that in `hidden_language`."""
    summary = page[page.index("<h1>") : page.index("</dl>")]
    summary = re.sub(f'<span class="{hidden_language}".*?</span>', "", summary)
    return " ".join(re.sub("<.*?>", "", summary).split())


@pytest.mark.parametrize(
    ("hit_count", "shift", "expected_better", "expected_winner"),
    [
        (121, 0.3, ["flow", "tie"], "flow"),
        (90, 1.0, ["tie", "paper"], "paper"),
        (121, 1.0, ["tie", "tie"], "tie"),
        (180, 2.0, ["paper", "flow"], "mixed"),
    ],
)
def test_winner_requires_an_interval_that_excludes_zero(hit_count, shift, expected_better, expected_winner):
    comparison = compare_with_baseline(hit_count, shift)
    fid, adherence = comparison.differences
    assert ([fid.better, adherence.better], comparison.winner) == (expected_better, expected_winner)
    assert adherence.difference == pytest.approx((hit_count - 120) / PHOTO_COUNT)
    assert fid.low < 4 * (shift**2 - 1) < fid.high  # the difference between the distributions' distances


def test_fid_without_an_interval_is_a_tie():
    assert MapperComparison("flow", "paper", {"fid": 1, "fid_baseline": 9, "fid_difference": -8}).winner == "tie"


def test_report_opens_with_the_verdict_checks_and_provenance_in_both_languages():
    page = render_page([compare_with_baseline(180, 0.3)])
    english = extract_summary_text(page, "zh")
    assert english.startswith("Flow mapper beats Paper&#39;s mapper")
    for text in ("★ 0.900", "Champion: version 2, Flow mapper.", "All checks passed", "3,600 captions", "c0ffee"):
        assert text in english
    chinese = extract_summary_text(page, "en")
    assert chinese.startswith("流匹配映射器优于论文映射器")
    assert "3,600 条描述" in chinese
    assert re.findall("<b>faces|<i>|<script", page) == []


@pytest.mark.parametrize(
    ("options", "baseline_hit_count", "expected"),
    [
        ({"synthetic": True}, 120, "Do not quote these scores The photos are synthetic"),
        ({"photo_count": 999}, 120, "with caution Only 999 test photos"),
        ({"complete": False}, 120, "with caution A checkpoint has no record"),
        ({}, 101, "with caution Not shown to follow the text better than chance: Paper&#39;s mapper."),
    ],
)
def test_each_failed_check_is_listed_first(options, baseline_hit_count, expected):
    page = render_page([compare_with_baseline(180, 0.3, baseline_hit_count)], **options)
    assert expected in extract_summary_text(page, "zh")


@pytest.mark.parametrize(("champion", "expected"), [(None, "No champion"), (7, "version 7, from another run")])
def test_report_without_a_comparison_or_its_own_champion(champion, expected):
    text = extract_summary_text(render_page([], champion), "zh")
    assert text.startswith("The mappers were not compared")
    assert expected in text


def test_data_table_counts_generated_captions():
    captions = pd.DataFrame(
        [(DATASET, "grammar", 0), (DATASET, "grammar", 0), (DATASET, "source", 1), ("corpus", "model", -1)],
        columns=["source", "author", "photo"],
    )
    table = build_counts(captions)
    assert table.loc[["captions", "grammar", "source", "photos_without_caption"], DATASET].tolist() == [3, 2, 1, 1]
    assert table["corpus"][table["corpus"] > 0].to_dict() == {"captions": 1, "model": 1}
    assert build_counts(None).index.tolist() == ["photos", "train", "test", "people"]


def test_summary_falls_back_to_r_precision():
    expected = {"flow": {"fid": 20.0, "adherence": 0.8}, "paper": {"fid": 40.0, "r_precision": 0.25}}
    assert build_summary(build_metrics()) == expected


def test_curve_tables_have_their_loss_columns_without_training():
    records = [{"seen": 0, "test_acc": 1}, {"seen": 16, "acc": 0.5, "loss": 2.0}]
    assert format_csv(build_curve_table("train_text", records)) == "examples_seen,loss,acc\n16,2.0,0.5\n"
    assert format_csv(build_curve_table("train_text", records[:1])) == "examples_seen,loss\n"
    assert format_csv(build_curve_table("generator", [])) == "examples_seen,loss_g,loss_d\n"


def test_stable_names_select_the_full_resolution_and_the_unscaled_similarity():
    scores = {"fid2k_64px_inception": 1, "fid2k_256px_inception": 2, "fss_rescaled_dinov2": 3, "fss_dinov2": 4}
    assert select_main_metrics(scores) == {"fid": 2, "fss": 4}
