"""The cost of a tracepoint to the program, beside LTTng-UST's."""

import os
import signal
import statistics
import subprocess
from pathlib import Path

from measuring import ROUNDS, output_of

HERE = Path(__file__).resolve().parent
RECORDED, UNRECORDED = 2_000_000, 500_000_000


def compile_as(name: str, *flags: str) -> str:
    output_of("cc", "-O2", f"-I{HERE}", f"-I{HERE.parent / 'include'}", HERE / "points.c", *flags,
              "-o", name)
    return f"./{name}"


def time_lttng(program: str) -> float:
    """Its buffers hold the whole run, so it drops nothing."""
    lttng = ["lttng", "--no-sessiond"]
    output_of(*lttng, "create", "bench", "--output", Path("lttng").resolve())
    output_of(*lttng, "enable-channel", "-u", "--subbuf-size=8M", "--num-subbuf=8", "all")
    output_of(*lttng, "enable-event", "-u", "-c", "all", "bench:point")
    output_of(*lttng, "start")
    cost = float(output_of(program, RECORDED))
    if "discarded" in output_of(*lttng, "stop"):
        raise SystemExit("LTTng dropped events")
    output_of(*lttng, "destroy")
    return cost


def time_ours(ptsight: str, program: str, backend: str) -> float:
    Path("points.data").unlink(missing_ok=True)
    cost = float(output_of(ptsight, "record", "-o", "points.data", "--backend", backend, "--",
                           program, RECORDED))
    if f"{RECORDED:,}" not in output_of(ptsight, "events", "-i", "points.data", "--counts"):
        raise SystemExit("ptsight dropped events")
    return cost


def bench_points(ptsight: str) -> dict[str, str]:
    ours, bare = compile_as("ours"), compile_as("bare", "-DPTSIGHT_DISABLE")
    theirs = compile_as("theirs", "-DWITH_LTTNG", "-llttng-ust", "-ldl")
    os.environ["LTTNG_HOME"] = os.getcwd()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--sig-parent", "--quiet"]) as daemon:
        try:
            signal.sigtimedwait([signal.SIGUSR1], 10)
            rounds = [(float(output_of(bare, UNRECORDED)), float(output_of(ours, UNRECORDED)),
                       time_ours(ptsight, ours, "events"), time_ours(ptsight, ours, "soft"),
                       time_lttng(theirs)) for _ in range(ROUNDS)]
        finally:
            daemon.terminate()
    empty, *costs = (float(statistics.median(column)) for column in zip(*rounds))
    titles = ("unrecorded", "recorded natively", "recorded with the flow", "LTTng-UST's")
    return {**{f"{title}, ns": f"{cost - empty:.2f}" for title, cost in zip(titles, costs)},
            "recorded natively, share of LTTng's": f"{(costs[1] - empty) / (costs[3] - empty):.2f}"}
