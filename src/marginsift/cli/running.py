"""Running a workflow in a terminal: results on standard output, progress and notices on standard error."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from marginsift.parallel import Progress, ProgressCallback

if TYPE_CHECKING:
    from marginsift.workflows import Result


def say(message: object) -> None:
    """Write a line to standard error. An active progress bar stays below it."""
    print(message, file=sys.stderr, flush=True)


def run(
    name: str, *arguments: Any, as_json: bool, show: Callable[[Any], None] | None = None, **options: Any
) -> None:
    """Call the workflow of this name and print its result, with `show` if that is no `Result`."""
    from marginsift import workflows
    from marginsift.compilation import interruptible, on_first_compilation

    with (
        interruptible(),
        _progress_bar() as progress,
        on_first_compilation(lambda: say("Compiling for this machine. Later runs will start at once.")),
        warnings.catch_warnings(),
    ):
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        result = getattr(workflows, name)(*arguments, progress=progress, notify=say, **options)
    if as_json:
        print(json.dumps(result.summary(), allow_nan=False))
    else:
        (show or _print_result)(result)


@contextmanager
def _progress_bar() -> Iterator[ProgressCallback | None]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield None
        return
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
    )
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=None)

        def advance(step: Progress) -> None:
            if step.stage != bar.tasks[0].description:
                bar.reset(task, description=step.stage, total=1)
            bar.update(task, completed=step.fraction)

        yield advance


def _print_result(result: "Result") -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    model, training = result.model, result.model.training
    columns: dict[str, list[str]] = {}
    if result.trained:
        kappa = "undefined" if result.kappa is None else f"{result.kappa:.3f}"
        verdict = f"Overall accuracy {percent(result.overall_accuracy)}, kappa {kappa}."
        print(verdict if training["n_test"] else "Accuracy was not measured.")
        print(training["test_design"])
        if model.cleanup and training["n_test"]:
            print(f"That accuracy is from before the clean-up ({model.cleanup.description}).")
        print(f"{model.description}.\n")
        columns["Labelled"] = [f"{count:,}" for count in training["n_samples"]]
        if training.get("n_kept"):
            columns["Kept"] = [f"{count:,}" for count in training["n_kept"]]
        columns["Producer's"] = list(map(percent, training["producers_accuracy"]))
        columns["User's"] = list(map(percent, training["users_accuracy"]))
    if result.counts is not None:
        columns["Predicted"] = [f"{count:,}" for count in result.counts]

    table = Table("Class", box=None, pad_edge=False)
    for heading in columns:
        table.add_column(heading, justify="right")
    for row in zip(model.legend.names, *columns.values(), strict=True):
        table.add_row(*map(Text, row))
    Console().print(table)
    print("\nWrote " + ", ".join(map(str, result.outputs)))
