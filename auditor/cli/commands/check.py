"""`auditor check`."""

from pathlib import Path
from typing import get_args

import click

from auditor.cli.console import progress_bar, show, show_problems, text_width, wants_colour
from auditor.cli.options import audits_logs
from auditor.config import Config
from auditor.core.terminal import printable
from auditor.core.vocabulary import Severity


@click.command("check", short_help="Audit logs, and exit 0 only if they are clean.")
@audits_logs
@click.option(
    "--output-format",
    default="text",
    metavar="FORMAT",
    help="On standard output: text (the default), json, sarif, junit, markdown or html.",
)
@click.option(
    "--report",
    "reports",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Also write this report, its format by its ending. Repeatable.",
)
@click.option(
    "--fail-on", type=click.Choice(get_args(Severity), case_sensitive=False), help="Default: error."
)
@click.option("--baseline", metavar="FILE", help="An earlier JSON report. Only bugs that it lacks fail.")
@click.option(
    "--baseline-match",
    type=click.Choice(("signature", "id"), case_sensitive=False),
    help="What the baseline knows: a bug in any run (signature, the default), or each finding (id).",
)
@click.option(
    "--since", metavar="TIME", help="Report only runs from this time on, such as 2026-03-02 or 24h."
)
@click.option("--until", metavar="TIME", help="Report only runs that began before this time.")
@click.option("--show-values", is_flag=True, default=None, help="Keep logged values in uploads, and in CI.")
@click.option("--scheduler", metavar="ADDRESS", help="Audit on this Dask cluster.")
def command(paths: tuple[str, ...], config: Config, output_format: str, reports: tuple[Path, ...]) -> None:
    """Audit files, folders, URLs, or - for standard input.

    \b
    Exit status:
      0  clean
      1  violations
      2  wrong usage or bad input
      3  inconclusive: no violation, but no proof either
    """
    from auditor.engine.audit import Audit
    from auditor.reports.formats import Context, all_formats, format_of
    from auditor.reports.writing import Destination
    from auditor.sources.loading import load

    if (shown := all_formats().get(output_format.lower())) is None:
        raise click.BadParameter(f"choose from {', '.join(all_formats())}", param_hint="--output-format")
    formats = [format_of(path) for path in reports]
    files = [Destination(path, each.output, paths) for path, each in zip(reports, formats, strict=True)]

    audit = Audit(config)
    with progress_bar() as progress:
        trace = load(paths, config, progress, digests=True)
        report = audit.of(trace, progress)
    show_problems(report.problems)
    # Files first, so that no verdict is shown by a command that then fails.
    for file, saved in zip(files, formats, strict=True):
        if not report.is_complete and _is_baseline(file.path, saved.name, config):
            note = f"{file.path}: the baseline is left as it was, as not all the input could be audited"
            click.echo(printable(note), err=True)
        else:
            file.write(
                saved.render(report, Context(config.show_values, audited=(trace, config))), trace.files
            )
    show(shown.render(report, Context(config.show_values, wants_colour(), text_width(), (trace, config))))
    # In a cycle, it is left for the collector. Freeing each finding would only delay the end of the process.
    (cycle := list[object]([report])).append(cycle)
    click.get_current_context().exit(report.exit_status)


def _is_baseline(path: Path, format_name: str, config: Config) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    return format_name == "baseline" or (config.baseline is not None and path.samefile(config.baseline))
