"""For test suites: `assert_clean("logs/")`."""

from auditor.api import Logs, Settings, audit
from auditor.config.loading import load_config
from auditor.core.report import Report
from auditor.reports import text
from auditor.reports.formats import Context
from auditor.reports.phrases import problem_lines


def assert_clean(logs: Logs, config: Settings = None, **settings: object) -> Report:
    """Audit as `auditor.audit` does, and fail with the story unless the verdict is `clean`.

    Bad input and an inconclusive audit fail too, so a test can't pass because nothing was recorded.
    """
    __tracebackhide__ = True  # pytest shows the caller's line, not this function.
    chosen = load_config(config, **settings)
    report = audit(logs, chosen)
    if report.verdict != "clean":
        problems = "".join(f"{line}\n" for line in problem_lines(report.problems))
        story = text.render(report, Context(chosen.show_values))
        raise AssertionError(f"the verdict is {report.verdict}\n\n{problems}{story}")
    return report
