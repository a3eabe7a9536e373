"""The browser of the page's tests."""

import pytest

from browser import Browser


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def page(chromium):
    yield chromium
    chromium.assert_quiet()
