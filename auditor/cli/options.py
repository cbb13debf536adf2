"""The arguments and flags that every command which reads logs shares."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click

from auditor.config import Config
from auditor.core.isolation import Isolation

Command = Callable[..., None]

_READING = (
    click.argument("paths", metavar="PATH...", nargs=-1, required=True),
    click.option(
        "--config",
        "config_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Settings. Default: auditor.toml, else [tool.auditor] in pyproject.toml.",
    ),
    click.option("--input-format", metavar="FORMAT", help="When a file's name and first record don't tell."),
    click.option("--one-run", is_flag=True, help="Files without `run` are one run together."),
    click.option("--run-per-file", is_flag=True, help="Each file without `run` is a run of its own."),
    click.option("--encoding", metavar="NAME", help="Of text in an unusual one, such as cp1251."),
    click.option("--time-format", metavar="FORMAT", help="Of other times, such as '%d/%m/%Y %H:%M'."),
    click.option("--jobs", type=click.IntRange(min=1), help="How many cores to use. Default: all."),
    click.option("--memory-limit", metavar="SIZE", help="Spill to disk past this, such as 2GB."),
)

_JUDGING = (
    click.option(
        "--isolation",
        type=click.Choice(get_args(Isolation), case_sensitive=False),
        help="Which cycles count. Default: serializable.",
    ),
    click.option(
        "--clock-skew", metavar="DURATION", help="How far the clocks of different files may differ."
    ),
    click.option(
        "--client-order/--no-client-order",
        default=None,
        help="Whether a database client's transactions keep their order. Default: as the format's tools do.",
    ),
    click.option(
        "--time-limit", metavar="DURATION", help="For the search of a run with unknown write order."
    ),
    click.option("--select", multiple=True, metavar="RULE", help="Check only these rules. Repeatable."),
    click.option("--ignore", multiple=True, metavar="RULE", help="Don't check these rules. Repeatable."),
)


def reads_logs(command: Command) -> Command:
    """Give a command `paths` and `config`. Any flag that is named after a setting overrides it."""

    @wraps(command)
    def configured(config_file: Path | None, one_run: bool, run_per_file: bool, **flags: Any) -> None:
        from auditor.config.loading import load_config

        if one_run and run_per_file:
            raise click.UsageError("--one-run and --run-per-file contradict each other. Give one")
        settings = {name: flags.pop(name) for name in Config.__struct_fields__ if name in flags}
        for name in ("select", "ignore"):
            settings[name] = [rule for given in settings.get(name, ()) for rule in given.split(",")] or None
        settings["runs"] = "one-run" if one_run else "run-per-file" if run_per_file else None
        config = load_config(config_file, **settings)
        if config.jobs and "polars" not in sys.modules:  # It sizes its pool as it is imported.
            os.environ.setdefault("POLARS_MAX_THREADS", str(config.jobs))
        command(config=config, **flags)

    return _with(_READING, configured)


def audits_logs(command: Command) -> Command:
    """As `reads_logs`, with the flags that decide what is found."""
    return reads_logs(_with(_JUDGING, command))


def _with(options: tuple[Callable[[Command], Command], ...], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command
