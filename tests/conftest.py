import os
import uuid
from urllib.parse import urlsplit

import pytest

# Nothing that a test traces may leave the machine.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
# The text report would leave values out.
os.environ.update(CI="", TF_BUILD="")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unless_skips_are_barred((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unless_skips_are_barred((yield))


def _unless_skips_are_barred(report):
    """In CI a skip means that a tool wasn't set up. Only the public data may be absent."""
    if (
        report.skipped
        and os.environ.get("AUDITOR_TEST_NO_SKIPS")
        and "public data" not in str(report.longrepr)
    ):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture
def postgres_url():
    """The URL of a new, empty database on the server that AUDITOR_TEST_POSTGRES names."""
    server = os.environ.get("AUDITOR_TEST_POSTGRES")
    if not server:
        pytest.skip("set AUDITOR_TEST_POSTGRES to the URL of a PostgreSQL server")
    import psycopg

    name = f"auditor_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
