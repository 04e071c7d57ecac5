import inspect
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import dppfit
from dppfit import DPP
from dppfit._cli import main

COMMAND = [sys.executable, "-m", "dppfit"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with orders.csv, and returns its output or its one error."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(" ".join(words).split()) == status
        out, error = capsys.readouterr()
        if status:
            assert (out, error.count("\n")) == ("", 1)
        return error if status else out

    run("example orders.csv -n 2000")
    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_fit_agrees_with_the_library(run):
    result = dppfit.fit(dppfit.read_samples("orders.csv"))
    document = strict_json(run("fit orders.csv --json -o model"))
    assert document["items"] == result.items == DPP.load("model").items
    assert (document["n_samples"], document["converged"]) == (2000, True)
    assert document["log_likelihood"] == result.log_likelihood
    assert document["K"] == result.K.tolist()
    assert pytest.approx(result.K) == DPP.load("model").K
    assert f"{result.log_likelihood:.4f}" in run("fit orders.csv")


def test_every_option_is_a_flag(run):
    text = run("fit --help")
    for call in (dppfit.fit, dppfit.read_samples):
        for name in inspect.signature(call).parameters.keys() - {"data", "path", "executor"}:
            assert f"--{name.replace('_', '-')}" in text


def test_reading_flags_reach_the_reader(run):
    Path("odd.txt").write_bytes("title\nid\tx\nr1\tthé\tmilk\n\nr2\tmilk\n".encode("cp1252"))
    flags = "--skip 1 --header --row-names --separator tab --encoding cp1252 --layout sets"
    document = strict_json(run("fit odd.txt --json --blank empty", flags))
    assert (document["items"], document["n_samples"]) == (["milk", "thé"], 3)


def test_a_start_is_a_model_or_a_matrix(run):
    best = strict_json(run("fit orders.csv --json -o model"))
    np.savetxt("start.csv", best["L"], delimiter=",")
    for start in ("model", "start.csv"):
        found = strict_json(run("fit orders.csv --json --method newton --start", start))
        assert found["log_likelihood"] == pytest.approx(best["log_likelihood"], abs=1e-10)


def test_blocks_are_named_by_label(run):
    flags = "--method closed-form --blocks coffee,tea;bagel,toast;juice;muffin"
    K = np.array(strict_json(run("fit orders.csv --json", flags))["K"])
    assert np.argwhere(np.triu(K, 1)).tolist() == [[0, 5], [1, 4]]


def test_a_fit_that_diverged_still_gives_json(run):
    np.savetxt("start", np.eye(6))
    document = strict_json(
        run("fit orders.csv --json --method sgd --start start --step-size 1e308")
    )
    assert (document["converged"], document["K"], document["log_likelihood"]) == (False, None, None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit missing.csv", "missing.csv: No such file"),
        ("fit .", "Is a directory"),
        ("fit blank.txt", "pass --blank empty"),
        ("fit orders.csv --nonempty", "--nonempty is for data"),
        ("fit orders.csv --max-iter 0", "--max-iter must be at least 1"),
        ("fit orders.csv --method sgd", "needs --start"),
        ("fit orders.csv --method moments --rank 2", "--rank does not apply"),
        ("fit orders.csv --shrinkage much", "a number or 'cv'"),
        ("fit orders.csv --start orders.csv", "--start must be a saved model"),
        ("fit orders.csv --seed -1", "--seed"),
        ("fit orders.csv --wrong", "dppfit fit --help"),
        ("fit orders.csv -o orders.csv", "also the input"),
        ("fit orders.csv -o nowhere/model", "folder does not exist"),
        ("sample orders.csv", "not a model"),
        ("example blank.txt", "--force"),
        ("wrong", "invalid choice"),
    ],
)
def test_bad_input_gets_one_message(run, words, message):
    Path("blank.txt").write_text("a\n\nb\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(words, status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_messages_name_flags_and_leave_the_users_text_alone(run):
    Path("rank=3.csv").write_text("who,day,skip=1\n1,Mon,Tea\n1,Mon,jam\n2,Mon,tea\n1,Tue,tea\n")
    message = run("fit rank=3.csv", status=2)
    assert all(part in message for part in ("rank=3.csv", "'skip=1'", "--set-column"))
    words = "fit rank=3.csv --json --set-column who --set-column day --item-column 2"
    assert "--case fold" in run(words, status=2)
    document = strict_json(run(words, "--case fold"))
    assert (document["items"], document["n_samples"]) == (["jam", "tea"], 3)
    Path("turned.csv").write_text("species,a,b,c\nash,0,2,5\nelm,3,1,0\n")
    document = strict_json(run("fit turned.csv --json --transpose --threshold 1"))
    assert document["items"] == ["ash", "elm"]
    assert document["marginals"] == pytest.approx([2 / 3, 1 / 3], abs=0.01)


@pytest.mark.parametrize("items", [None, ["a,b", 'say "c"', "d e"], ["=1+1", " b", "{}"]])
def test_samples_are_the_librarys_and_read_back(run, items):
    model = DPP(L=np.eye(3) + 0.5, items=items)
    model.save("model")
    expected = [{str(item) for item in drawn} for drawn in model.sample(200, rng=7).to_sets()]
    Path("printed").write_text(text := run("sample model -n 200 --seed 7"))
    run("sample model -n 200 --seed 7 -o written")
    assert dppfit.read_samples("printed").to_sets() == expected
    assert dppfit.read_samples("written").to_sets() == expected
    assert "\n=" not in text
    listed = strict_json(run("sample model -n 200 --seed 7 --json"))
    assert [set(map(str, drawn)) for drawn in listed] == expected
    assert {len(drawn) for drawn in strict_json(run("sample model -n 9 --size 2 --json"))} == {2}
    assert "--size is 4" in run("sample model --size 4", status=2)


def test_a_model_remembers_nonempty(run):
    DPP(L=np.eye(3) / 5).given_nonempty().sample(500, rng=0).write("seen.csv")
    fitted = strict_json(run("fit seen.csv --nonempty --shrinkage 100 --json -o model"))
    assert DPP.load("model").probabilities()[0] > 0.05
    assert "{}" not in run("sample model -n 300 --seed 0")
    assert "{}" in run("sample model -n 300 --seed 0 --no-nonempty")
    score = strict_json(run("score model seen.csv --json"))
    assert score["log_likelihood"] == pytest.approx(fitted["log_likelihood"])


def test_score_explains_unknown_items_and_impossible_sets(run):
    DPP(K=np.diag([0.5, 0.25, 0]), items=["a", "b", "c"]).save("model")
    Path("new.csv").write_text("a\na,z\na,c\na,b\n")
    assert "1 unknown item, ['z'], in 1 set" in run("score model new.csv", status=2)
    score = strict_json(run("score model new.csv --unknown skip --json"))
    assert (score["log_likelihood"], score["n_impossible"], score["n_skipped"]) == (None, 1, 1)
    assert "an item that it never draws" in run("score model new.csv --unknown skip")
    each = np.array(run("score model new.csv --unknown skip --each").split(), float)
    np.testing.assert_allclose(np.exp(each), [0.375, np.nan, 0, 0.125])


def test_a_model_without_labels_scores_a_file(run):
    DPP(L=[[2, 1], [1, 2]]).save("model")
    Path("new.csv").write_text("0,1\n{}\n1\n")
    score = strict_json(run("score model new.csv --json"))
    assert score["log_likelihood"] == pytest.approx(np.log([3 / 8, 1 / 8, 2 / 8]).mean())


def test_the_example_can_be_written_again(run):
    assert "2,000 orders" in run("example orders.csv -n 2000")
    run("example orders.csv -n 10 --force")
    assert len(dppfit.read_samples("orders.csv")) == 10


def test_a_closed_pipe_ends_quietly(run):
    run("fit orders.csv -o model")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "sample", "model", "-n", "300000"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_ends_a_fit_quietly(run):
    words = [*COMMAND, "fit", "orders.csv", "--effort", "1e6", "--progress", "-o", "model"]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as process:
        try:
            assert b"Fitting" in process.stderr.read(10)
            # Old releases of tqdm complain if they are interrupted while making a bar.
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            _, error = process.communicate(timeout=20)
        finally:
            process.kill()
    assert (process.returncode, b"Traceback" in error) == (130, False)
    assert not Path("model").exists()
