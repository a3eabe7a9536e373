"""Every test runs in an empty folder of its own, without the network or core dumps."""

import os
import resource
import shutil

import pytest

pytest.register_assert_rewrite("harness")
pytest_plugins = ["guests", "hardware_runs"]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    yield
    shutil.rmtree(tmp_path, ignore_errors=True)  # traces are large


@pytest.hookimpl(tryfirst=True)
def pytest_assertrepr_compare(op, left, right):
    """pytest's own difference of two long lines takes minutes."""
    if op == "==" and isinstance(left, str) and isinstance(right, str) and len(left) > 5000 \
            and left != right:
        at = max(len(os.path.commonprefix([left, right])) - 100, 0)
        pytest.fail(f"the texts differ:\n{left[at:at + 200]!r}\n{right[at:at + 200]!r}")
