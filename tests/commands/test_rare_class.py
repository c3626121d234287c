import pytest
from geodata import table_rows, write_csv


@pytest.mark.parametrize("selector", ["random --budget 20", "margin --budget 20", "bplsh", "drlsh", "psc"])
def test_a_selector_loses_no_rare_class_and_its_counts_are_printed(command, selector):
    rows = table_rows(each=200)
    write_csv("a.csv", [row for number, row in enumerate(rows) if row[-1] != "c" or number < 9])
    result = command.json(*f"train a.csv --c 10 --gamma 1 -o a.msift --select {selector}".split())
    a, b, c = result["n_kept"]
    assert result["n_samples"] == [200, 200, 3]
    assert min(a, b, c) > 0
    assert f"a: 200 to {a}, b: 200 to {b}, c: 3 to {c}" in command.err


@pytest.mark.parametrize("c", [1e-3, 10])
def test_a_model_that_gives_one_class_to_all_is_named(command, c):
    rows = table_rows(each=100)
    write_csv("a.csv", [row for number, row in enumerate(rows) if row[-1] == "b" or number < 30])
    result = command.json("train", "a.csv", "--c", c, "--gamma", 1, "-o", "a.msift")
    assert (result["kappa"] == 0) == ("was given the class b" in command.err) == (c < 1)
