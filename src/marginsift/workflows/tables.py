"""A table's rows as samples, and predictions as its new columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from marginsift.engine.one_against_rest import OneAgainstRest
from marginsift.errors import InputError, Notify, counted, listing
from marginsift.features import RECIPES
from marginsift.features.colour import named_colours
from marginsift.io.cells import Table
from marginsift.io.delimited import Hints
from marginsift.io.names import encode_classes, find, find_all
from marginsift.io.tables import read_table, write_table
from marginsift.model import Model
from marginsift.model.inputs import Inputs, value_ranges
from marginsift.model.samples import Samples, present_classes
from marginsift.model.selection_record import SelectionRecord, record_path
from marginsift.options import PredictOptions, TrainOptions
from marginsift.parallel import ProgressCallback, thread_count

SCENE_OPTIONS = ("labels", "layer", "unlabelled", "mask", "invert_mask", "nodata", "legend", "design")
_UNNAMED = r"|Unnamed: \d+"


def sample_table(paths: Sequence[Path], options: TrainOptions, notify: Notify) -> Samples:
    """Read the rows that have a label and a number for every feature."""
    options.refuse(f"{paths[0]} is a table", *SCENE_OPTIONS)
    if options.features not in RECIPES:
        options.refuse(f"{paths[0]} is a table", "features")
    table = read_table(paths, options, notify)
    path, (label, group, bag, features) = table.path, choose_columns(table, options, notify)
    cells = {index: table.labels(index) for index in (label, group, bag) if index is not None}
    present = {index: ~np.isnan(values) for index, values in features.items()}
    kept = _complete_rows(table, present | {i: filled for i, (_, filled) in cells.items()}, "dropped", notify)
    rows = np.flatnonzero(kept)
    X = np.column_stack([values if len(rows) == len(kept) else values[rows] for values in features.values()])
    codes = {index: pd.factorize(values[rows]) for index, (values, _) in cells.items()}
    classes, y = table_classes(f"{path}, {table.column(label)}", codes[label][1], codes[label][0], notify)
    if group is not None:
        units, unit_name = codes[group][0], f"groups in {table.column(group)}"
    elif bag is not None:
        units, unit_name = codes[bag][0], "bags"
    else:
        units, unit_name = pd.factorize(_row_hashes(features.values())[rows])[0], "distinct rows"
    if bag is not None:
        _check_bags(table, rows, codes[bag], y, "class")
        _check_bags(table, rows, codes[bag], units, "group")
    inputs = table_inputs(table, label, list(features), X)
    bags = None if bag is None else codes[bag][0]
    return Samples(X, y, classes, units, unit_name, inputs, {"row": rows}, table, bags=bags)


def choose_columns(
    table: Table, options: TrainOptions, notify: Notify
) -> tuple[int, int | None, int | None, dict[int, np.ndarray]]:
    """The columns of the label, the groups and the bags, and the values of each feature column."""
    path, names = table.path, table.names
    group, bag = (
        None if n is None else find(path, names, n, "column") for n in (options.groups, options.bags)
    )
    taken = _left_out(table, options) | table.unused | {group, bag}
    others = [index for index in range(len(names)) if index not in taken]
    if options.field is not None:
        label = find(path, names, options.field, "column")
    else:
        label = max(others, default=0) if table.label is None else table.label
        notify(f"{path}: classes are taken from {table.column(label)}. Choose another with --field.")
    chosen = find_all(path, names, options.band_list, "column") or set(others)
    features = _feature_columns(
        table, [i for i in others if i != label and i in chosen], options.jobs, notify
    )
    return label, group, bag, features


def table_inputs(table: Table, label: int, features: list[int], X: np.ndarray) -> Inputs:
    """What a model needs to know of the columns that gave the rows `X`."""
    return Inputs(
        table.names[:label] + table.names[label + 1 :],
        [index - (index > label) for index in features],
        value_ranges(X[:: len(X) // 100_000 | 1]),
        label_column=label,
    )


def _row_hashes(columns: Iterable[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(1, np.uint64)
    for values in columns:  # Adding 0 turns -0.0 into 0.0, which has other bits.
        hashes = pd.util.hash_array(hashes + (values + 0.0).view(np.uint64))
    return hashes


def _left_out(table: Table, options: TrainOptions) -> set[int]:
    lists = (options.exclude, options.bad_bands)
    return {index for items in lists for index in find_all(table.path, table.names, items, "column")}


def _check_bags(
    table: Table, rows: np.ndarray, coded: tuple[np.ndarray, np.ndarray], values: np.ndarray, noun: str
) -> None:
    """Refuse a bag whose rows differ in `values`."""
    bags, ids = coded
    first = np.unique(bags, return_index=True)[1][bags]
    if len(odd := np.flatnonzero(values != values[first])):
        name, one, other = str(ids[bags[odd[0]]]), table.row(rows[first[odd[0]]]), table.row(rows[odd[0]])
        raise InputError(
            f"{table.path}: the bag {name!r} has one {noun} on {one} and another on {other}. "
            f"Give each bag an id of its own, and all its rows the bag's {noun}."
        )


def selected_rows(
    paths: Sequence[Path], record: SelectionRecord, options: TrainOptions, notify: Notify
) -> tuple[np.ndarray, np.ndarray]:
    """The values and the class numbers of a table that `select` wrote, which may since have been edited."""
    table = read_table(paths, options, notify, Hints(list(filter(None, record.columns))))
    wanted = [*record.feature_columns, record.label_column]
    remedy = f"Run select again. Delete {record_path(table.path).name} only if these rows are no selection."
    if all(record.columns[index] for index in wanted):
        places = [place for index in wanted if (place := _resaved(record.columns[index], table.names)) >= 0]
    else:
        places = wanted if len(table.names) == len(record.columns) else []
    if len(places) < len(wanted) or table.cells.num_rows > 2 * record.training["n_trained"]:
        raise InputError(f"{table.path} is no longer the table that select wrote. {remedy}")
    *columns, label = places
    if options.field is not None and find(table.path, table.names, options.field, "column") != label:
        raise InputError(
            f"{table.path} was selected for the classes in {table.column(label)}. Leave out --field."
        )
    left_out = _left_out(table, options) | find_all(table.path, table.names, options.groups or (), "column")
    chosen = find_all(table.path, table.names, options.band_list, "column")
    if left_out & set(places) or (chosen and not chosen >= set(columns)):
        raise InputError(
            f"{table.path} was selected with that column. Give --exclude, --bands or --groups to select."
        )
    X, (labels, has_label) = np.column_stack([table.numbers(index) for index in columns]), table.labels(label)
    kept = _complete_rows(
        table, dict(zip(places, [*~np.isnan(X.T), has_label], strict=True)), "dropped", notify
    )
    codes, distinct = pd.factorize(labels[kept])
    y = np.array([_resaved(str(name), list(map(str, record.classes))) for name in distinct])
    if set(y) != set(range(len(record.classes))):
        raise InputError(
            f"{table.path} has the classes {listing(sorted(distinct), 30)}, but was selected for "
            f"{listing(record.classes, 30)}. {remedy}"
        )
    return X[kept], y[codes]


def _resaved(name: str, names: list[str]) -> int:
    """The position of `name`, or of the only one that a spreadsheet could have turned into it, or -1."""

    def plain(text: str) -> str:
        return re.sub(r"^(-?)0*(\d+)([.,]0+)?$", r"\1\2", text.removeprefix("'").casefold())

    alike = [index for index, other in enumerate(names) if plain(other) == plain(name)]
    return names.index(name) if name in names else alike[0] if len(alike) == 1 else -1


def predict_table(
    model: Model,
    paths: Sequence[Path],
    output: Path,
    options: PredictOptions,
    progress: ProgressCallback | None,
    notify: Notify,
) -> np.ndarray:
    """Write the table with its predictions, and return the number of rows in each class."""
    model.need_rows(paths[0])
    options.refuse(f"{paths[0]} is a table", *SCENE_OPTIONS)
    if not isinstance(model.machine, OneAgainstRest):
        options.refuse("The model was not trained with --classifier mi-svm", "bags")
    wanted = model.inputs.feature_names
    hints = Hints(wanted if all(wanted) else (), model.inputs.names, keep_empty=True)
    table = read_table(paths, options, notify, hints)
    bag = None if options.bags is None else find(table.path, table.names, options.bags, "column")
    headings = ["prediction", *(f"probability_{name}" for name in model.legend.names if options.probability)]
    if taken := {*headings, *["bag_prediction"] * (bag is not None)} & set(table.names):
        raise InputError(
            f"{table.path} already has a column named {listing(sorted(taken))}. Rename or remove it."
        )
    columns = _model_columns(model, table, notify)
    X = np.column_stack(table.many_numbers(columns, thread_count(options.jobs)))
    complete = _complete_rows(
        table, dict(zip(columns, ~np.isnan(X.T), strict=True)), "no prediction for", notify
    )
    found, probabilities = model.classify(
        X[complete], options.probability, thread_count(options.jobs), progress
    )
    added = dict(zip(headings, [model.classes_[found], *probabilities.T], strict=True))
    table = table.extended(added, complete)
    if bag is not None and isinstance(model.machine, OneAgainstRest):
        table = _with_bag_classes(model, model.machine, table, bag, X, complete, thread_count(options.jobs))
    write_table(output, table)
    return np.bincount(found, minlength=len(model.classes_))


def _model_columns(model: Model, table: Table, notify: Notify) -> list[int]:
    """Where the model's features are. By position, neither a declared label nor an index is taken for one."""
    inputs, names = model.inputs, table.names
    if (all(inputs.feature_names) and any(names)) or (model.features == "ycbcr" and named_colours(names)):
        return model.match_columns(table.path, names)
    spare = {table.label, *table.unused}
    if any(names) and len(inputs.used) == len(inputs.names) < len(names):
        spare |= {index for index, name in enumerate(names) if re.fullmatch(_UNNAMED, name)}
    places = [index for index in range(len(names)) if index not in spare]
    columns = [places[index] for index in model.match_columns(table.path, [names[i] for i in places])]
    if len(places) > len(columns) and columns[0] == 0 and _counts_rows(table.numbers(0)):
        raise InputError(
            f"{table.path}: {table.column(0)} only counts the rows, and columns go by position, as the table "
            "or the model has no names. Remove that column."
        )
    notify(f"{table.path}: columns were matched by position, as the table or the model has no names.")
    return columns


def _with_bag_classes(
    model: Model,
    machine: OneAgainstRest,
    table: Table,
    column: int,
    X: np.ndarray,
    complete: np.ndarray,
    threads: int,
) -> Table:
    """The table with the class of each row's bag, whose score is the highest of the bag's complete rows."""
    ids, has_id = table.labels(column)
    bags, distinct = pd.factorize(ids)
    judged = complete & has_id
    scaled = model.scaling.apply(RECIPES[model.features](X[judged]))
    scores = np.full((len(distinct), len(model.classes_)), -np.inf)
    np.maximum.at(scores, bags[judged], machine.scores(scaled, threads))
    known = has_id & np.isin(bags, bags[judged])
    return table.extended({"bag_prediction": model.classes_[scores.argmax(axis=1)[bags[known]]]}, known)


def _counts_rows(values: np.ndarray) -> bool:
    return (
        len(values) > 10 and values[-1] == values[0] + len(values) - 1 and bool((np.diff(values) == 1).all())
    )


def _feature_columns(
    table: Table, candidates: Sequence[int], jobs: int | None, notify: Notify
) -> dict[int, np.ndarray]:
    """The values of each candidate column, unless it is plainly no feature."""
    features, uses = {}, Counter(table.names)
    for index, values in zip(candidates, table.many_numbers(candidates, thread_count(jobs)), strict=True):
        name = table.names[index]
        column, remedy = f"{table.path}: {table.column(index)}", f"with --exclude {index + 1}"
        if 2 * np.isnan(values).sum() > len(values):
            filled = table.labels(index)[1]
            if not filled.any():
                notify(f"{column} is empty and was left out.")
                continue
            if 2 * np.isnan(values).sum() > len(values) + np.sum(~filled):
                raise InputError(
                    f"{column} holds text. Leave it out {remedy}, or use it as --field or --groups."
                )
        if table.has_header and re.fullmatch(_UNNAMED, name):
            raise InputError(f"{column} has no name, as an index would. Leave it out {remedy}, or name it.")
        if name and uses[name] > 1:
            raise InputError(f"{column} shares its name with another. Give each column its own.")
        if _counts_rows(values):
            raise InputError(f"{column} only counts the rows. Leave it out {remedy}.")
        features[index] = values
    if not features:
        raise InputError(f"{table.path} has no feature beside the label. Check the separator, and --exclude.")
    return features


def _complete_rows(table: Table, present: dict[int, np.ndarray], action: str, notify: Notify) -> np.ndarray:
    """The rows with a value in every column of `present`. The others are counted, and the first named."""
    complete = np.logical_and.reduce(list(present.values()))
    if not complete.all():
        row = int(complete.argmin())
        first = table.place(row, next(index for index, has_value in present.items() if not has_value[row]))
        if not complete.any():
            raise InputError(
                f"{table.path} has no complete row: see {first}. Fill that column or leave it out."
            )
        notify(
            f"{table.path}: {action} {counted(np.sum(~complete), 'row')} with an empty cell or a word "
            f"among the numbers, first at {first}."
        )
    return complete


def table_classes(
    source: str, distinct: np.ndarray, codes: np.ndarray, notify: Notify
) -> tuple[np.ndarray, np.ndarray]:
    """The classes of the `distinct` labels, and the class number of each row, whose label is at `codes`."""
    classes, y = encode_classes(source, distinct, len(codes))
    spellings = Counter(str(name).casefold().removesuffix(".0") for name in classes)
    if alike := [name for name in classes if spellings[str(name).casefold().removesuffix(".0")] > 1]:
        notify(f"{source}: these look alike, but are separate classes as typed: {listing(alike)}.")
    return present_classes(source, classes, y[codes])
