import json

import pytest

from dppfit._cli import main


def test_json_holds_the_five_studies_and_each_gets_a_figure(capsys, tmp_path):
    assert main(["paper", "--replicates", "8", "--json", "--plot", str(tmp_path / "new")]) == 0
    studies = json.loads(capsys.readouterr().out)
    assert len(studies) == 5
    for name in studies:
        assert (tmp_path / "new" / f"{name}.png").read_bytes().startswith(b"\x89PNG")

    assert len(studies["table1"]) == 3 * 5 * 3
    reached = {"mle": 0, "newton-raphson": 0, "sgd": 0}
    for row in studies["table1"]:
        reached[row["method"]] += row["maximum"] / 15
    assert reached["mle"] > 0.95 > reached["newton-raphson"] > reached["sgd"]
    assert all(row["error"] < 0.2 for row in studies["consistency"] if row["n"] == 10**10)
    assert studies["normal_limit"][-1]["theory"][0] == pytest.approx([10, 12.5, 10])
    assert studies["berry_esseen"][0]["distance"] > 3 * studies["berry_esseen"][0]["floor"]
    for row in studies["closed_form"]:
        if row["n"] == 30_000:
            ratio = row["frequency"] / row["closed_form"]
            assert ratio == pytest.approx(1) if row["blocks"] == 1 else ratio > 2


def test_text_shows_only_the_chosen_study(capsys):
    assert main(["paper", "--study", "normal_limit", "--replicates", "2"]) == 0
    text = capsys.readouterr().out
    assert text.startswith("3. The normal limit")
    assert "12.5" in text
    assert "Berry" not in text


def test_bad_input_gets_one_message(capsys):
    assert main(["paper", "--replicates", "0"]) == 2
    assert "--replicates must be at least 1" in capsys.readouterr().err
