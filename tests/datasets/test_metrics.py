"""Every metric against scikit-learn or SciPy."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn import metrics as reference
from support.splits import field_truth, ids_of, origin_of, regression_truth, retrieval_truth

from edbench_datasets.columns import row_arrays
from edbench_datasets.density.promolecule import promolecule_density
from edbench_datasets.errors import InputError
from edbench_datasets.scoring import Scorer, score, scores_from_embeddings
from edbench_datasets.tasks.kinds.ranks import centred_ranks
from edbench_datasets.tasks.kinds.retrieval import DIRECTIONS
from edbench_datasets.tasks.spec import Label

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
# One decimal makes ties common; twelve make them rare.
decimals = st.sampled_from([1, 12])


def close(value):
    return pytest.approx(value, rel=1e-10, abs=1e-12)


@given(generators, st.integers(1, 40))
def test_regression(rng, n):
    origin = origin_of("ed5-ec")
    true = rng.normal(-500, 100, (n, 6))
    guess = true + rng.normal(size=true.shape) * 1e-5
    order = rng.permutation(n)
    predictions = {
        "id": np.array(ids_of(n))[order],
        **dict(zip(origin.spec.label_names, guess[order].T, strict=True)),
    }
    found = score(origin, regression_truth(true), predictions).metrics
    for name, function in (
        ("mae", reference.mean_absolute_error),
        ("rmse", reference.root_mean_squared_error),
    ):
        assert found[name] == close(function(true, guess))
        each = [found[f"{name}_{label}"] for label in origin.spec.label_names]
        assert each == close(function(true, guess, multioutput="raw_values"))


def test_labels_of_different_units_are_never_averaged():
    origin = origin_of("ed5-oe", labels=(Label(name="gap", unit="eV"), Label(name="dipole", unit="D")))
    truth = regression_truth([[1.0, 2.0]])
    both = score(origin, truth, {"id": ["m0"], "gap": [2], "dipole": [5]})
    assert both.headline is None and "mae" not in both.metrics
    assert (both.metrics["mae_dipole"], both.units["mae_dipole"]) == (3, "D")
    one = score(origin, truth, {"id": ["m0"], "dipole": [5]})
    assert (one.metrics["mae"], one.units["mae"]) == (3, "D")


@given(generators, st.integers(2, 60), decimals)
def test_classification_under_any_weights(rng, n, decimals):
    true = np.append([0, 1], rng.integers(2, size=n - 2))
    probability = rng.random(n).round(decimals)
    scorer = Scorer(origin_of("ed5-ocs"), pa.table({"id": ids_of(n), "label": true}))
    predictions = {"id": ids_of(n), "open_shell": probability}

    def expected(true, probability, weight=None):
        called = probability > 0.5
        return {
            "roc_auc": reference.roc_auc_score(true, probability, sample_weight=weight),
            "aupr": reference.average_precision_score(true, probability, sample_weight=weight),
            "accuracy": reference.accuracy_score(true, called, sample_weight=weight),
            "f1": reference.f1_score(true, called, sample_weight=weight),
        }

    assert scorer.score(predictions).metrics == close(expected(true, probability))
    outcomes, weights = scorer.outcomes(scorer.questions.read(predictions)), rng.integers(1, 4, (1, n))
    weighted = {name: value[0] for name, value in scorer.kind.metrics(scorer.spec, outcomes, weights).items()}
    assert weighted == close(expected(outcomes["true"], outcomes["predicted"], weights[0]))


@pytest.mark.parametrize("constant", [0.0, 0.5, 1.0])
def test_a_constant_probability_scores_chance(constant):
    truth = pa.table({"id": ids_of(6), "label": [0, 0, 0, 1, 1, 1]})
    found = score(origin_of("ed5-ocs"), truth, {"id": ids_of(6), "open_shell": [constant] * 6}).metrics
    assert (found["roc_auc"], found["aupr"], found["accuracy"]) == (0.5, 0.5, 0.5)


def test_one_class_gives_a_note_and_no_nan():
    truth = pa.table({"id": ids_of(2), "label": [0, 0]})
    report = score(origin_of("ed5-ocs"), truth, {"id": ids_of(2), "open_shell": [0.1, 0.2]})
    assert report.metrics == {"roc_auc": 0.5, "aupr": 0, "accuracy": 1, "f1": 0}
    assert "one class" in report.notes[0]


@given(generators, st.integers(11, 30))
def test_retrieval(rng, n):
    truth = retrieval_truth(rng, n)
    partner = [row["candidates"].index(row["id"]) for row in truth.to_pylist()]
    scores = {direction: rng.normal(size=(n, 11)) for direction in DIRECTIONS}
    report = score(origin_of("ed5-mer"), truth, {"id": ids_of(n), **scores})
    assert report.pool_size == 11
    for k in (1, 3, 5):
        each = [
            reference.top_k_accuracy_score(partner, scores[way], k=k, labels=range(11)) for way in DIRECTIONS
        ]
        assert [report.metrics[f"top{k}_{way}"] for way in DIRECTIONS] == close(each)
        assert report.metrics[f"top{k}"] == close(np.mean(each))


@pytest.mark.parametrize("pool", [4, 11])
def test_tied_candidates_score_chance(pool):
    truth = retrieval_truth(np.random.default_rng(0), 12, pool)
    same = np.full((12, 7), 0.1)
    found = score(origin_of("ed5-mer"), truth, scores_from_embeddings(truth, same, same)).metrics
    assert [found["top1"], found["top3"], found["top5"]] == close([1 / pool, 3 / pool, min(5 / pool, 1)])


def test_embeddings_are_matched_by_id_in_each_direction():
    rng = np.random.default_rng(0)
    truth, (structure, density) = retrieval_truth(rng, 12), rng.normal(size=(2, 12, 5))
    scores = scores_from_embeddings(truth, structure[::-1], density[::-1], ids_of(12)[::-1]).to_pylist()[3]
    pool = [int(name[1:]) for name in truth["candidates"][3].as_py()]
    cosines = reference.pairwise.cosine_similarity(density, structure)
    assert scores["density_to_structure"] == close(cosines[3, pool])
    assert scores["structure_to_density"] == close(cosines[pool, 3])
    with pytest.raises(InputError, match="no embedding for 'm11'"):
        scores_from_embeddings(truth, structure[:11], density[:11], ids_of(11))


@given(generators, st.integers(1, 6), decimals)
def test_field(rng, n, decimals):
    rows = [
        (0.05 + rng.lognormal(size=rng.integers(9, 80))).round(decimals).astype(np.float32) for _ in range(n)
    ]
    guesses = [(row + rng.normal(size=len(row))).round(decimals) for row in rows]
    truth = field_truth(rng, rows)
    found = score(origin_of("ed5-edp"), truth, {"id": ids_of(n)[::-1], "density": guesses[::-1]}).metrics
    true, guess = np.concatenate(rows).astype(float), np.concatenate(guesses)
    free_atoms = promolecule_density(
        [8, 1], truth["positions"][0].as_py(), np.vstack(row_arrays(truth["points"]))
    )
    mae = reference.mean_absolute_error(true, guess)
    assert found == close(
        {
            "mae": mae,
            "rmse": reference.root_mean_squared_error(true, guess),
            "nmae": mae / true.mean(),
            "pearson": stats.pearsonr(true, guess).statistic,
            "spearman": stats.spearmanr(true, guess).statistic,
            "relative_mae": mae / reference.mean_absolute_error(true, free_atoms),
        }
    )


def test_a_constant_field_has_correlations_of_zero():
    rng = np.random.default_rng(0)
    truth = field_truth(rng, [rng.random(7), rng.random(0), rng.random(30)])
    guesses = [[0.1] * 7, [], [0.1] * 30]
    report = score(origin_of("ed5-edp"), truth, {"id": ids_of(3), "density": guesses})
    assert (report.metrics["pearson"], report.metrics["spearman"]) == (0, 0)
    assert "reported as 0" in report.notes[0]


@given(arrays(np.float64, st.integers(1, 60), elements=st.floats(-1e30, 1e30)))
def test_ranks(values):
    neighbours = np.concatenate([np.nextafter(values, 1), values, -values])
    assert (centred_ranks(neighbours) == 2 * stats.rankdata(neighbours) - len(neighbours) - 1).all()
