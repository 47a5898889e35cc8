"""Predictions in every form that users have them, and the ones that are refused."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.damage import damaged, damages
from support.splits import field_truth, ids_of, origin_of, regression_truth, retrieval_truth

from edbench_datasets.errors import InputError
from edbench_datasets.scoring import Scorer, score

IDS = ["007", "1e5", "a b"]
CLEAN = "id,open_shell\n007,0.25\n1e5,0.75\na b,0.125\n"


def classify(predictions):
    return score(origin_of("ed5-ocs"), pa.table({"id": IDS, "label": [0, 1, 1]}), predictions).metrics


@pytest.mark.parametrize(
    "name, content",
    [
        ("p.csv", CLEAN.encode()),
        ("p.csv.gz", gzip.compress(CLEAN.encode())),
        ("p.CSV", "\ufeffID;Open Shell\r\na b;0,125\r\n007;0,25\r\n1e5;0,75\r\n;\r\n".encode()),
        ("p.tsv", b"\tid\topen_shell\tnote\n0\t007\t.25\tx\n1\t1e5\t7.5E-1\t\n2\ta b\t0.125\t\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert classify(tmp_path / name) == classify({"id": IDS, "open_shell": [0.25, 0.75, 0.125]})


def test_tables_frames_and_parquet(tmp_path):
    columns = {"id": IDS, "open_shell": np.array([0.25, 0.75, 0.125], np.float32)}
    frame = pd.DataFrame(columns)
    frame.set_index("id").to_parquet(tmp_path / "p.parquet")
    forms = [
        pa.table(columns),
        frame,
        frame.set_index("id"),
        frame.iloc[[2, 0, 1]],
        str(tmp_path / "p.parquet"),
    ]
    assert all(classify(form) == classify(columns) for form in forms)
    assert classify(columns)["roc_auc"] == 0.5


@pytest.mark.parametrize("precision", ["bfloat16", "float16", "float32", "float64"])
def test_a_networks_output_as_it_comes(precision):
    import torch

    values = [0.25, 0.75, 0.125]
    output = torch.tensor(values, dtype=getattr(torch, precision), requires_grad=True)
    assert classify({"id": IDS, "open_shell": output}) == classify({"id": IDS, "open_shell": values})


def test_integer_ids_match_their_text():
    truth = pa.table({"id": ["1", "20"], "label": [0, 1]})
    assert score(origin_of("ed5-ocs"), truth, {"id": [20, 1], "open_shell": [1, 0]}).metrics["f1"] == 1


@pytest.mark.parametrize(
    "text, message",
    [
        (CLEAN.replace("007", "7"), r"missing id\(s\) '007'; extra id\(s\) '7', .*line 2"),
        (CLEAN + "007,0.5\n", r"line 5: repeated id\(s\) '007'"),
        (CLEAN + ",0.5\n", "line 5: has no id"),
        (CLEAN.replace("0.75", "nan"), r"line 3: open_shell: empty, NaN or infinite for id\(s\) '1e5'"),
        (CLEAN.replace("0.75", "-inf"), "line 3: .*infinite"),
        (CLEAN.replace("0.75", ""), "line 3: .*empty"),
        (CLEAN.replace("0.75", "1.5"), r"line 3: open_shell: outside 0 to 1 for id\(s\) '1e5'"),
        (CLEAN.replace("0.75", "yes"), "line 3: .*'yes' is not a number"),
        (CLEAN.replace("open_shell", "p"), r"lack the column\(s\) open_shell; found 'id', 'p'"),
        ("id,open_shell\n", r"missing id\(s\) '007', '1e5', 'a b'"),
    ],
)
def test_refusals_name_the_file_the_row_and_the_cause(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=rf"p\.csv: .*{message}"):
        classify(tmp_path / "p.csv")


@pytest.mark.parametrize("predictions", [[0.1, 0.2, 0.3], None, {"id": IDS, "open_shell": [0.1]}, {"id": 1}])
def test_things_that_are_no_table(predictions):
    with pytest.raises(InputError, match="predictions must be"):
        classify(predictions)


@pytest.mark.parametrize(
    "second, message",
    [
        ([1.0], r"wrong length \(1 values for 2 points\)"),
        (None, "wrong length"),
        ([1.0, np.nan], "NaN"),
        ([1.0, None], "empty"),
        ([1.0, 1e200], "outside"),
    ],
)
def test_bad_lists(second, message):
    truth = field_truth(np.random.default_rng(0), [np.ones(3), np.ones(2)])
    with pytest.raises(InputError, match=f"row 1: density: .*{message}.* 'm1'"):
        score(origin_of("ed5-edp"), truth, {"id": ["m1", "m0"], "density": [second, [1.0, 2.0, 3.0]]})


def test_every_label_of_one_unit_is_required():
    with pytest.raises(InputError, match="dipole_y, dipole_z, dipole_magnitude"):
        score(origin_of("ed5-mm"), regression_truth(np.ones((1, 4))), {"id": ["m0"], "dipole_x": [1]})


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.tsv", "t.parquet", "t.pq", "t.parquet.gz"])
def test_templates_are_valid_predictions(tmp_path, name):
    rng = np.random.default_rng(0)
    truths = {
        "ed5-mm": (regression_truth(np.ones((3, 4)), ["007", 'a,"b"', "=1"]), 1),
        "ed5-mer": (retrieval_truth(rng, 11), 1 / 11),
        "ed5-edp": (field_truth(rng, [np.ones(3), np.ones(0), np.ones(1)]), 1),
    }
    for config, (truth, expected) in truths.items():
        scorer = Scorer(origin_of(config), truth)
        scorer.questions.write_template(tmp_path / name)
        report = scorer.score(tmp_path / name)
        assert report.metrics[report.headline] == pytest.approx(expected)


def test_large_lists_of_float64_are_accepted(tmp_path):
    scorer = Scorer(origin_of("ed5-mer"), retrieval_truth(np.random.default_rng(0), 11))
    right = [
        [float(name == row["id"]) for name in row["candidates"]]
        for row in retrieval_truth(np.random.default_rng(0), 11).to_pylist()
    ]
    pq.write_table(
        pa.table(
            [ids_of(11), right, right],
            schema=pa.schema(
                {
                    "id": pa.string(),
                    **dict.fromkeys(scorer.kind.prediction_columns(scorer.spec), pa.large_list(pa.float64())),
                }
            ),
        ),
        tmp_path / "p.parquet",
    )
    assert scorer.score(tmp_path / "p.parquet").metrics["top1"] == 1


@pytest.mark.parametrize("text", [b"007", b"open_shell"])
def test_parquet_with_text_that_is_not_utf8_is_refused(tmp_path, text):
    path = tmp_path / "p.parquet"
    pq.write_table(pa.table({"id": IDS, "open_shell": [0.5] * 3}), path, compression="none")
    path.write_bytes(path.read_bytes().replace(text, b"\xff" + text[1:]))
    with pytest.raises(InputError, match=r"p\.parquet: cannot be read"):
        classify(path)


@settings(max_examples=200)
@given(st.sampled_from(["ed5-mm", "ed5-mer"]), st.sampled_from(["p.csv", "p.csv.gz", "p.parquet"]), damages)
def test_a_damaged_file_is_scored_or_refused_by_name(tmp_path_factory, config, name, changes):
    pools = retrieval_truth(np.random.default_rng(0), 3, 3)
    scorer = Scorer(origin_of(config), pools if config == "ed5-mer" else regression_truth(np.ones((3, 4))))
    scorer.questions.write_template(path := tmp_path_factory.getbasetemp() / name)
    path.write_bytes(damaged(path.read_bytes(), changes))
    try:
        assert np.isfinite(list(scorer.score(path).metrics.values())).all()
    except InputError as error:
        assert str(error).startswith(str(path))
