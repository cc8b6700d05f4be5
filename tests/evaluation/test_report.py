"""What a report says and charts, read from the data that its page is drawn from."""

import json
import re

import numpy as np
import pytest

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.evaluation.trace import MOST_FOLLOWED
from priorflow.pipeline.settings import Settings
from tests.evaluation.test_command import invoke, write_rows
from tests.made_up import lines, rows_of

EVEN = ("--training-prior", "a=1,b=1")


@pytest.fixture
def report(tmp_path):
    def evaluate(*arguments, code=0):
        output = invoke("evaluate", *arguments, "--report", tmp_path / "report.html", code=code)
        page = json.loads(re.search(r'application/json">(.*?)</script>', (tmp_path / "report.html").read_text())[1])
        assert all(f"{card['question']} {card['answer']}." in output for card in page["cards"])
        return page

    return evaluate


def scored_rows(shares, length, stream="s", separation=1.5, seed=0):
    """Scores that are calibrated for an even mix, with the share of `b` at each of `shares` in turn."""
    random = np.random.default_rng(seed)
    is_b = random.random(length * len(shares)) < np.repeat(shares, length)
    odds = np.exp(separation * random.normal(separation * (is_b - 0.5)))
    return [
        {"stream": stream, "scores": {"a": 1 - b, "b": b}, "label": "ab"[label]}
        for b, label in zip((odds / (1 + odds)).tolist(), is_b.tolist(), strict=True)
    ]


def saved(tmp_path, rows):
    (tmp_path / "rows.jsonl").write_bytes(b"\n".join(lines(rows)))
    return tmp_path / "rows.jsonl"


def mixes(page):
    return [section for section in page["sections"] if section["title"].startswith("Class mix")]


def says_yes(page):
    return any(card["tone"] == "good" or card["answer"].startswith("Yes") for card in page["cards"])


def test_unreadable_rows_come_first_and_leave_no_plain_yes(tmp_path, report):
    path = write_rows(tmp_path / "a.csv", [0.5, 0.05, 0.95, 0.05, 0.95])
    assert says_yes(report("file", path))
    path.write_text(path.read_text() + "1,2,3,4\n" * 374)
    page = report("file", path, code=1)
    assert page["cards"][0]["detail"].startswith("374 lines could not be read")
    assert page["cards"][1]["answer"] == "On the usable rows only, yes" and not says_yes(page)


def test_rows_that_the_model_refuses_leave_no_plain_yes(tmp_path, report):
    rows = scored_rows([0.05, 0.95] * 2, 800) + [{"stream": "s", "scores": {"x": 1, "y": 2}, "label": "a"}] * 30
    page = report("file", saved(tmp_path, rows), *EVEN)
    assert page["cards"][0]["detail"].startswith("30 were refused") and not says_yes(page)


@pytest.mark.parametrize("model", [(), EVEN])
@pytest.mark.parametrize("shares", [[0.5, 0.2, 0.8], [0.03] * 3])
def test_swapped_scores_are_named_and_get_no_yes(tmp_path, report, shares, model):
    rows = scored_rows(shares, 700)
    assert "chance" not in str(report("file", saved(tmp_path, rows), *model)["cards"])
    swapped = [row | {"scores": dict(zip("ba", row["scores"].values(), strict=True))} for row in rows]
    page = report("file", saved(tmp_path, swapped), *model)
    assert "worse than chance" in page["cards"][0]["detail"] and not says_yes(page)


def test_scores_that_are_noise_get_no_yes(tmp_path, report):
    labelled, noise = scored_rows([0.2], 3_000), scored_rows([0.5], 3_000, seed=1)
    rows = [row | {"scores": other["scores"]} for row, other in zip(labelled, noise, strict=True)]
    page = report("file", saved(tmp_path, rows))
    assert "not clearly better than chance" in page["cards"][0]["detail"] and not says_yes(page)


def test_classes_that_truly_moved_are_charted_though_the_scores_miss_them(tmp_path, report):
    random, names = np.random.default_rng(0), list("abcdefghijkl")
    labels = random.choice(names, 2_000, p=[1 / 12] * 10 + [1 / 6, 0]).tolist()
    rows = [{"scores": dict(zip(names, [*random.random(10), 0.5, 0.5], strict=True)), "label": own} for own in labels]
    (section,) = mixes(report("file", saved(tmp_path, rows), "--training-prior", "=1,".join(names) + "=1"))
    charted = [chart["title"] for chart in section["charts"]]
    assert len(charted) == 8 and {"k", "l"} < set(charted) and "8 of 12 classes whose true" in section["note"]


@pytest.mark.parametrize("tiny", [1, MOST_FOLLOWED + 5])
def test_the_streams_that_moved_come_before_the_first_and_the_largest(tmp_path, report, tiny):
    rows = [*scored_rows([0.5], 1, f"tiny-{number}") for number in range(tiny)]
    rows += scored_rows([0.5], 1_500, "steady") + scored_rows([0.1, 0.9], 400, "moving")
    sections = mixes(report("file", saved(tmp_path, rows), *EVEN))
    assert [section["title"] for section in sections] == ["Class mix of 'moving'", "Class mix of 'steady'"]
    assert f"{tiny + 2} streams" in sections[0]["note"]


def test_the_charted_estimate_is_the_reported_mix_and_not_the_applied_prior(tmp_path, report):
    rows = scored_rows([0.5, 0.1], 300)
    (section,) = mixes(report("file", saved(tmp_path, rows), *EVEN, "--tracker", "none"))
    engine = Engine(Setup(Settings(tracker="none"), Model.from_training_prior({"a": 1, "b": 1})))
    applied = engine.process(rows_of([row | {"label": None} for row in rows], []).events).answers[0].priors[-1, 0]
    line = section["charts"][0]["lines"][0]
    assert line["y"][-1] == pytest.approx(engine.reports()[0].prior[line["name"]], abs=1e-5)
    assert abs(line["y"][-1] - applied) > 0.1


def test_a_paper_report_has_its_topics_figures_and_themes(report):
    page = report("news", "--days", 3, "--topic", "markets,sport", "--paper")
    results, themes = page["sections"]
    assert "markets, sport" in page["subtitle"]
    assert [bool(chart["lines"]) for chart in results["charts"]] == [True] * 4
    (table,) = themes["tables"]
    assert table["title"] == "Recurring themes of markets" and len(table["rows"][0][1].split()) == 8
