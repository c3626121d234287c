"""Awkward tables through every command that reads one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from geodata import table_rows, write_csv
from table_files import HEADER, write_as, write_workbook

from marginsift import MultiInstanceSVC, load, workflows

FIXED = ("--c", 10, "--gamma", 0.5)
TRAINING = {
    "train": (*FIXED, "-o", "a.msift", "--overwrite"),
    "select": (*FIXED, "-o", "kept.csv", "--overwrite"),
    "compare": (*FIXED, "--methods", "random", "--folds", 2, "-o", "out", "--overwrite"),
    "curve": (*FIXED, "--sizes", "3,6", "--repeats", 1, "-o", "out", "--overwrite"),
}
ROWS = table_rows(("1", "2", "7"))
LABELS = ("01", "1.0", "<b>x", "=1+1", "NA", "None")


def typed(path, **dialect):
    return pd.read_csv(path, dtype=str, na_filter=False, **dialect)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet", "a.arff", "a.dat", "a.t"])
def test_every_format_gives_the_same_model_selection_predictions_and_accuracy(command, name):
    X = np.array([row[:3] for row in ROWS], float)
    clean = workflows.train(write_csv("clean.csv", ROWS), "clean.msift", c=10, gamma=0.5).model
    write_as(name, ROWS)
    assert command("train", name, *TRAINING["train"]) == 0
    np.testing.assert_array_equal(load("a.msift").decision_function(X), clean.decision_function(X))
    assert command("select", name, *TRAINING["select"]) == 0
    assert command("train", "kept.csv", "-o", "kept.msift") == 0
    for model, data in (("clean.msift", name), ("a.msift", "clean.csv"), ("kept.msift", name)):
        assert command("predict", model, data, "-o", "out.csv", "--overwrite") == 0
        assert command.json("assess", "out.csv")["error_matrix"] == (12 * np.eye(3)).tolist()
    assert command.json("assess", "out.csv", "--reference", name)["overall_accuracy"] == 1


@pytest.mark.parametrize("job", TRAINING)
def test_the_training_commands_read_alike(command, job):
    rows = [[str(number), "north", *row] for number, row in enumerate(table_rows(LABELS))]
    rows += [["72", "x", "oops", "1", "1", "NA"], ["73", "x", "1", "", "1", "NA"]]
    lines = [
        "7:7:7:7:7:7",
        "",
        ":site:red:green:nir:cover",
        *(":".join(row).replace(".", ",", 3) for row in rows),
    ]
    Path("a.table").write_text("\r".join(lines), "utf-16-le")
    options = ("--format", "text", "--delimiter", ":", "--decimal", "comma", "--header", 3)
    arguments = (job, "a.table", *TRAINING[job], *options, "--encoding", "utf-16-le")
    for exclude, message in (((), "column 1 has no name"), (("--exclude", 1), "column 2 (site) holds text")):
        assert command(*arguments, *exclude) == 1
        assert message in command.err
    assert command(*arguments, "--exclude", "1,site") == 0
    assert "':' between cells; a decimal comma; the header on line 3" in command.err
    assert "dropped 2 rows with an empty cell or a word among the numbers, first at line 76" in command.err
    assert not any("<b>x" in page.read_text("utf-8") for page in Path().glob("out/*.html"))
    if job in ("train", "select"):
        assert command.json(*arguments, "--exclude", "1,2")["classes"] == list(LABELS)


def test_predict_and_assess_take_the_same_options(command):
    workflows.train(write_csv("a.csv", ROWS), "a.msift", c=10, gamma=0.5)
    rows = [["cover", "nir", "red", "green", "old"], *([row[3], row[2], *row[:2], "1"] for row in ROWS)]
    write_workbook("a.xlsx", big=[[1, 2, 3]] * 99, small=[[1, 2, 3, 4, 5], *rows])
    options = ("--sheet", "small", "--header", 2)
    assert command.json("predict", "a.msift", "a.xlsx", *options, "-o", "out.csv")["n_predicted"] == [12] * 3
    assert typed("out.csv")["prediction"].tolist() == [row[3] for row in ROWS]
    result = command.json("assess", "a.xlsx", *options, "--prediction", "old", "--field", "cover")
    assert result["error_matrix"] == [[12, 0, 0]] * 3
    write_as("bare.csv", ROWS)
    assert command("predict", "a.msift", "bare.csv", "--header", "none", "-o", "bare.parquet") == 0


@pytest.mark.parametrize(
    "line",
    [
        "train scene.tif --labels plots.gpkg -o a.msift --sheet 2",
        "assess scene.tif --reference plots.gpkg --sheet 2",
    ],
)
def test_a_scene_has_no_use_for_the_options_of_tables(command, line):
    assert command(*line.split()) == 1
    assert "--sheet has no use" in command.err


def test_a_row_of_empty_cells_keeps_its_place_but_a_blank_line_is_no_row(command):
    workflows.train(write_csv("a.csv", ROWS), "a.msift", c=10, gamma=0.5)
    Path("new.csv").write_text("red,green,nir\n0,0,0\n,,\n\n5,5,5\n,,\n")
    assert command("predict", "a.msift", "new.csv", "-o", "out.csv") == 0
    assert typed("out.csv")["prediction"].tolist() == ["1", "", "2"]
    Path("truth.csv").write_text("cover\n1\n7\n2\n")
    Path("guess.csv").write_text("prediction\n1\n\n2\n")
    for name in ("out.csv", "guess.csv"):
        assert command.json("assess", name, "--reference", "truth.csv")["overall_accuracy"] == 1
        assert "Dropped 1 row of 3" in command.err


def test_an_index_is_never_matched_by_position(command):
    workflows.train(write_csv("a.csv", ROWS, None), "a.msift", c=10, gamma=0.5)
    frame = pd.DataFrame(np.array([row[:3] for row in ROWS], float))
    frame.to_csv("new.csv")
    frame.rename(columns=str).to_parquet("new.parquet", index=True)
    for name in ("new.csv", "new.parquet"):
        assert command("predict", "a.msift", name, "-o", "out.csv", "--overwrite") == 0
        assert typed("out.csv")["prediction"].tolist() == [row[3] for row in ROWS]
    frame.to_csv("bare.csv", header=False)
    assert command("predict", "a.msift", "bare.csv", "-o", "bare.parquet") == 1
    assert "only counts the rows" in command.err


def test_a_libsvm_test_file_without_the_last_column(command):
    rows = [[*row[:2], "0" if row[3] == "1" else row[2], row[3]] for row in ROWS]
    workflows.train(write_as("train.t", rows), "a.msift", c=10, gamma=0.5)
    write_as("test.t", rows[::3])
    assert command.json("predict", "a.msift", "test.t", "-o", "out.csv")["n_predicted"] == [12, 0, 0]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.arff"])
def test_a_formula_from_another_format_stays_text_in_a_csv(command, name):
    write_as(name, table_rows(("=1+1", "-2", "b")), ("=red", *HEADER[1:]))
    assert command("train", name, *TRAINING["train"]) == command("select", name, *TRAINING["select"]) == 0
    assert command("predict", "a.msift", name, "-o", "out.csv") == 0
    for path, column in (("out.csv", "cover"), ("out.csv", "prediction"), ("kept.csv", "cover")):
        assert set(typed(path)[column]) == {"'=1+1", "-2", "b"}
        assert typed(path).columns[0] == "'=red"
    assert command.json("train", "kept.csv", "-o", "kept.msift")["classes"] == ["-2", "=1+1", "b"]
    assert command.json("assess", "out.csv")["overall_accuracy"] == 1


def test_each_bag_gets_the_class_that_the_estimator_gives_it(command):
    random = np.random.default_rng(0)
    bags, X = np.arange(120) // 4, random.normal(0, 0.5, (120, 2))
    y = np.array(["no", "yes"])[bags % 2]
    X[4::8] += 4
    frame = pd.DataFrame(X, columns=["u", "v"]).assign(bag=bags, kind=y)
    frame.to_csv("a.csv", index=False)
    options = {"classifier": "mi-svm", "bags": "bag", "scale": "none", "c": 10, "gamma": 0.5}
    workflows.train("a.csv", "a.msift", **options)
    frame.loc[[0, 1, 2, 3, 5], "u"] = np.nan
    frame.to_csv("new.csv", index=False)
    assert command("predict", "a.msift", "new.csv", "--bags", "bag", "-o", "out.csv") == 0
    expected = MultiInstanceSVC(C=10, gamma=0.5).fit(X, y, bags=bags).predict(X, bags)
    assert typed("out.csv")["bag_prediction"].tolist() == [""] * 4 + [*expected[4:]] == [""] * 4 + [*y[4:]]
    workflows.train("a.csv", "b.msift", exclude=["bag"], c=1, gamma=1)
    assert command("predict", "b.msift", "new.csv", "--bags", "bag", "-o", "b.csv") == 1
    assert "--bags has no use" in command.err
