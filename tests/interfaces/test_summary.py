import pickle
import re
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import dppfit
from dppfit import DPP, Samples
from dppfit._fitting.options import METHODS, OPTIONS

TRUTH = DPP(L=np.eye(4) / 2 + 1)
DATA = TRUTH.sample(3000, rng=0)


def words(summary):
    return " ".join(summary.split())


def numbers_after(name, summary):
    line = next(line for line in summary.splitlines() if line.strip().startswith(name))
    return [float(number) for number in re.findall(r"[-+]?\d+\.\d+", line)]


def test_it_is_text_that_prints_as_itself():
    summary = dppfit.fit(DATA).summary()
    assert isinstance(summary, str)
    assert repr(summary) == str(summary) == summary
    assert pickle.loads(pickle.dumps(summary))._repr_html_() == summary._repr_html_()


def test_a_small_fit_shows_its_corrected_gain_and_intervals():
    result = dppfit.fit(Samples.from_table([400, 300, 200, 100]))
    summary = result.summary()
    independent = sum(p * np.log(p) for p in (0.4, 0.6, 0.3, 0.7))
    expected = [result.log_likelihood, independent, result.log_likelihood - independent - 1e-3]
    assert numbers_after("any set", summary) == pytest.approx(expected, abs=1e-4)
    low, high = result.conf_int()
    assert f"0 0 0.75 {low[0, 0]:.3g} {high[0, 0]:.3g}" in words(summary)
    assert words(result.message) in words(summary)
    assert "nonempty" not in summary


def test_without_empty_sets_it_shows_k_and_the_fair_gain():
    summary = dppfit.fit(Samples.from_table([0, 1, 3, 0])).summary()
    assert "kernel K" in summary
    assert "nonempty=True" in summary
    categorical = 0.25 * np.log(0.25) + 0.75 * np.log(0.75)
    fair = numbers_after("given a nonempty set", summary)
    assert fair == pytest.approx([categorical, categorical, 0], abs=1e-4)


def test_the_corrected_gain_is_near_the_gain_on_new_sets():
    """Most links of rare items are held at zero by the boundary, and cost nothing."""
    B = np.random.default_rng(0).standard_normal((60, 3))
    for truth, error in (DPP(features=B, diagonal=1e-3), 0.15), (DPP(L=np.eye(60) / 60), 0.1):
        result = dppfit.fit(truth.sample(2000, rng=0), effort=0.1)
        shown = numbers_after("any set", result.summary())[2]
        held_out = dppfit.evaluate(result, truth.sample(20_000, rng=1)).gain
        assert shown == pytest.approx(held_out, abs=error)


@pytest.mark.parametrize(
    "options", [{"given_size": True}, {"given_size": True, "rank": 6}, {"symmetric": False}]
)
def test_signs_that_were_chosen_by_chance_gain_nothing(options):
    data = DPP(K=np.diag(np.linspace(0.1, 0.4, 18))).sample(1000, rng=0)
    summary = dppfit.fit(data, effort=0.2, **options).summary()
    row = "given the size" if "given_size" in options else "any set"
    assert numbers_after(row, summary)[2] < 0


def test_pairs_that_were_chosen_by_chance_gain_nothing():
    data = DPP(L=np.eye(30)).sample(200, rng=0)
    summary = dppfit.fit(data, "closed-form", blocks="auto").summary()
    assert numbers_after("any set", summary)[2] < 0 and "differs from chance" in words(summary)


def test_chance_is_not_told_as_attraction():
    data = DPP(L=np.eye(7)).sample(200, rng=0)
    assert "attractions" not in dppfit.fit(data, symmetric=False, effort=0.1).summary()


def test_pairs_that_only_lack_the_empty_set_are_counted():
    data = DPP(L=np.eye(4) / 5).given_nonempty().sample(2000, rng=0)
    for rank in None, 0:
        assert "leaves 0 of the 6 clear pairs" in words(dppfit.fit(data, rank=rank).summary())
    assert "For 6 of the 6 clear pairs" in dppfit.fit(data, rank=0).summary()


def test_the_strongest_repulsion_comes_first():
    L = np.eye(8)
    L[2, 5] = L[5, 2] = 0.95
    data = DPP(L=L, items=list("abcdefgh")).sample(3000, rng=0)
    lines = dppfit.fit(data).summary().split("are clear)")[1].splitlines()
    both = sum({"c", "f"} <= drawn for drawn in data.to_sets())
    first, second, _, seen, *_ = lines[2].split()
    assert (first, second, seen) == ("c", "f", str(both))


def test_attraction_is_reported_and_a_dpp_is_not_accused():
    assert "attract more than" in words(dppfit.fit(Samples.from_table([90, 9, 9, 90])).summary())
    assert "attract" not in dppfit.fit(DATA).summary()


def test_a_pair_that_goes_together_is_named_amid_repulsion():
    sets = Samples.from_sets([*map(set, "abcdefgh"), {"y", "z"}], counts=[100] * 9)
    summary = words(dppfit.fit(sets).summary())
    assert '"y" and "z" go together more often than a DPP allows: in 100 sets' in summary
    assert "These data attract" not in summary


def test_chance_is_not_told_as_repulsion():
    rng = np.random.default_rng(0)
    shuffled = rng.random((17, 30)) < rng.uniform(0.1, 0.8, 30)
    summary = words(dppfit.fit(Samples.from_indicator(shuffled), effort=0.1).summary())
    assert "differs from chance" in summary
    assert "Strongest repulsions" not in summary
    assert "differs from chance" not in words(dppfit.fit(DATA).summary())


@pytest.mark.parametrize("nonempty", [False, True])
def test_the_baseline_has_the_same_shrinkage(nonempty):
    data = TRUTH.given_nonempty().sample(12, rng=0)
    result, rival = (dppfit.fit(data, shrinkage=3, nonempty=nonempty, rank=r) for r in (None, 0))
    shown = numbers_after("given a nonempty set" if nonempty else "any set", result.summary())[1]
    assert shown == pytest.approx(rival.log_likelihood, abs=1e-4)
    scored = dppfit.evaluate(result, data).independent_log_likelihood
    assert scored == pytest.approx(rival.log_likelihood)


def test_labels_stay_text():
    labels = ["<script>x</script>", "a&b\x1b[2J\n", "long " * 50]
    summary = dppfit.fit(Samples.from_table([90, 9, 9, 90, 5, 1, 1, 1], labels)).summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert page.find(".//script") is None
    assert labels[0] in [cell.text for cell in page.iter("td")]
    assert "\x1b" not in summary
    assert max(map(len, summary.splitlines())) < 140


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_summary(method):
    options = {"start": TRUTH.L, "step_size": 1e-3}
    result = dppfit.fit(
        DATA, method, **{k: options[k] for k in options if method in OPTIONS[k].methods}
    )
    assert numbers_after("any set", result.summary())[0] == round(result.log_likelihood, 4)


def test_blocks_of_two_have_no_search_to_settle():
    summary = words(dppfit.fit(DATA, blocks=[[0, 1], [2, 3]]).summary())
    assert "in 2 blocks" in summary and "not settled" not in summary


@pytest.mark.parametrize("others", [0, 1])
def test_one_item_that_varies_has_no_search_to_settle(others):
    X = np.full((200, 20), others)
    X[::2, 0] = 1 - others
    assert "not settled" not in dppfit.fit(dppfit.Samples.from_indicator(X)).message


def test_a_fit_that_diverged_says_so():
    result = dppfit.fit(DATA, "sgd", start=TRUTH.L, step_size=1e308)
    assert "diverged" in result.summary()


def test_a_bad_table_in_a_batch_has_a_summary():
    batch = dppfit.fit_many(np.array([[4.0, 3, 2, 1], [0, 0, 0, 0]]))
    assert "10 sets" in batch[0].summary()
    assert "Not fitted" in batch[1].summary()


@pytest.mark.parametrize(
    "table",
    [[5, 0], [0, 5], [1, 1], [5, 0, 0, 0], [0, 0, 0, 1], [3, 2, 0, 0], [0.1, 0.2, 0.3, 0.01]],
)
@pytest.mark.parametrize("method", ["mle", "moments", "closed-form"])
def test_degenerate_data_give_finite_numbers(table, method):
    assert "nan" not in dppfit.fit(Samples.from_table(table), method).summary().lower().split()


def test_a_large_catalogue_is_short_and_needs_nothing_n_by_n():
    features = np.random.default_rng(0).standard_normal((8000, 2)) / 30
    result = dppfit.fit(DPP(features=features, diagonal=1e-3).sample(300, rng=0), "closed-form")
    tracemalloc.start()
    summary = result.summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(summary.splitlines()) < 30
    assert peak < 8000**2
