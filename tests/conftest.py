import os

import pytest

pytest.register_assert_rewrite("support")

from support.sandbox import private_namespaces  # noqa: E402


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A test that cannot run is a failure in CI."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        pytest.skip("NOT RUN: this test needs root")


@pytest.fixture
def sandbox(as_root):
    with private_namespaces():
        yield
