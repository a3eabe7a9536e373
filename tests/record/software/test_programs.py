"""Other projects' programs give the same output and status under the recorder, with no gap.

Each test prints its slowdown; run pytest with -s to see them.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    PTSIGHT,
    TESTS,
    Report,
    build,
    ptsight,
    report,
    run,
    shell_status,
    stacks,
    wait_until,
)

pytestmark = pytest.mark.programs

SQL = """
create table t(a integer primary key, b text);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)
  insert into t select i, hex(i * 2654435761 % 100000) from n;
create index tb on t(b);
select count(distinct b), sum(a) from t;
"""


def need(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def compare(*command, normalise=lambda text: text, **options):
    """Run a command untraced and recorded, and return the report."""
    start = time.perf_counter()
    native = run(*command, status=None, **options)
    middle = time.perf_counter()
    traced = ptsight("record", "--", *command, status=shell_status(native), timeout=900, **options)
    print(
        f"\n{os.environ['PYTEST_CURRENT_TEST']}: {middle - start:.2f} s native, "
        f"{(time.perf_counter() - middle) / (middle - start):.1f} times that recorded"
    )
    assert normalise(traced.stdout) == normalise(native.stdout) and native.stdout
    found = report(timeout=900)
    assert found.gaps == 0
    return found


def test_bash_pipeline():
    found = compare(
        "bash",
        "-c",
        "set -o pipefail; trap 'echo trapped' USR1; kill -USR1 $$; "
        "seq 300000 | sed 's/1/one/' | sort | uniq -c | awk '{n += $1} END {print n}'",
    )
    assert {"sed", "sort", "awk"} <= {thread["name"] for thread in found["threads"]}


def test_make_running_gcc():
    Path("Makefile").write_text(
        f"VPATH = {TESTS / 'programs'}\nCFLAGS = -O2 -I{TESTS / 'cases'}\n"
        "all: shapes sorter stress ticker\n\t@cksum $^\n"
    )
    found = compare("make", "-s", "-B", "-j2")
    assert [thread["name"] for thread in found["threads"]].count("cc1") == 4


def test_sqlite():
    assert compare(need("sqlite3"), ":memory:", SQL).calls("sqlite3_step") >= 4


def test_node_on_a_hot_loop():
    script = (
        "function mix(x) { return (x * 31 + 7) % 1000003; }"
        "let x = 1; for (let i = 0; i < 5e7; i++) x = mix(x); console.log(x);"
    )
    found = compare(need("node"), "-e", script)
    assert found["symbols"][0]["module"] == "[jit]"


def test_java_with_its_jit():
    run(need("javac"), "-d", ".", TESTS / "programs/Primes.java")
    found = compare("java", "-cp", ".", "Primes")
    assert any("CompilerThre" in thread["name"] for thread in found["threads"])


@pytest.mark.parametrize("processors", ["1", "2"])
def test_go_with_goroutines_and_preemption(processors):
    run(
        need("go"),
        "build",
        "-o",
        "workers",
        TESTS / "programs/workers.go",
        env={**os.environ, "GOFLAGS": "-mod=mod", "GOPROXY": "off"},
    )
    found = compare("./workers", env={**os.environ, "GOMAXPROCS": processors})
    assert found.edge("main.deep", "main.leftStep") == found.calls("main.rightStep") == 4000
    assert found.calls("runtime.asyncPreempt.abi0") > 0
    steps = [stack for stack, _ in stacks() if stack[-1] == "main.leftStep"]
    assert steps and not any("main.right" in stack for stack in steps)
    if processors == "1":
        assert all("main.left" in stack and stack.count("main.deep") == 201 for stack in steps)


@pytest.mark.parametrize("mangling", [[], ["-C", "symbol-mangling-version=v0"]])
def test_rust_catching_a_panic(mangling):
    run(
        need("rustc"),
        "-C",
        "opt-level=1",
        *mangling,
        TESTS / "programs/panics.rs",
        env={**os.environ, "HOME": os.path.expanduser(f"~{os.environ.get('USER', 'root')}")},
    )
    found = compare("./panics")
    assert found.calls("panics::risky") == found.calls("panics::after") == 100
    for stack, _ in stacks():
        assert stack[-1] != "panics::after" or stack[-2] == "panics::main"
        assert not {"panics::risky", "panics::after"} <= set(stack)


@pytest.mark.parametrize("name", ["signal", "threading", "subprocess", "mmap", "ctypes"])
def test_cpython(name):
    if run("/usr/bin/python3", "-c", f"import test.test_{name}", status=None).returncode:
        pytest.skip("CPython's test suite is not installed")

    def verdicts(text):
        return re.findall(
            r"^(?:FAIL: .*|ERROR: .*|Ran \d+ tests|OK.*|FAILED.*|Tests result.*)", text, re.M
        )

    compare("/usr/bin/python3", "-m", "test", "-v", f"test_{name}", normalise=verdicts)


def serve_redis(*tracer):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    client = ["-h", "127.0.0.1", "-p", port]
    with subprocess.Popen(
        [*tracer, need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""],
        stdout=subprocess.DEVNULL,
    ) as server:
        try:
            wait_until(lambda: run("redis-cli", *client, "ping", status=None).stdout == "PONG\n")
            start = time.perf_counter()
            run("redis-benchmark", *client, "-q", "-n", "50000", "-c", "8", "-t", "incr,lpush")
            seconds = time.perf_counter() - start
            answers = [
                run("redis-cli", *client, *words).stdout
                for words in (["get", "counter:__rand_int__"], ["llen", "mylist"], ["bgsave"])
            ]
            wait_until(Path("dump.rdb").exists)
            Path("dump.rdb").unlink()
        finally:
            server.terminate()
    return (answers, server.returncode), seconds


def test_redis_under_load():
    native, native_seconds = serve_redis()
    traced, seconds = serve_redis(PTSIGHT, "top", "--json", "-o", "lines", "--")
    print(
        f"\nredis: {native_seconds:.2f} s native, {seconds / native_seconds:.1f} times that traced"
    )
    found = Report(json.loads(Path("lines").read_text().splitlines()[-1]))
    assert traced == native and found.gaps == 0
    assert found.calls("incrCommand") == 50000


def test_names_come_from_debuginfod():
    program = build("shapes.c")
    Path("served").mkdir()
    run("objcopy", "--only-keep-debug", program, "served/shapes.debug")
    run("strip", program)
    ptsight("record", program)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    folder = Path("server/buildid", build_id)
    folder.mkdir(parents=True)
    Path("served/shapes.debug").rename(folder / "debuginfo")
    env = {**os.environ, "DEBUGINFOD_URLS": f"file://{Path('server').resolve()}"}
    assert (report().calls("leaf"), report(env=env).calls("leaf")) == (0, 5000)
