"""What other projects' tools make of each export."""

import gzip
import re
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import pytest

from harness import ptsight, run

PROTO = Path("/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto")


def tool(name, *arguments, **options):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return run(name, *arguments, **options)


def export(form, *options, **more):
    """Export to a file that is named after the format."""
    return ptsight("export", "--format", form, "-o", form, *options, **more)


def annotate(*options):
    done = tool("callgrind_annotate", "--threshold=100", "--show-percs=no", *options, "callgrind")
    assert not done.stderr
    return done.stdout


def callgrind_costs(event, inclusive=False):
    """Return the total, and the cost of each function by its name and its module's."""
    text = annotate("--auto=no", f"--show={event}", f"--sort={event}",
                    f"--inclusive={'yes' if inclusive else 'no'}")
    total = int(re.search(r"([\d,]+) +PROGRAM TOTALS\n", text)[1].replace(",", ""))
    costs = Counter()
    # What was inlined from another file has a row of its own, without a module.
    for cost, name, module in re.findall(r"^ *([\d,]+)  [^:\n]*:(.*?)( \[+[^[]*\])?$", text, re.M):
        if module or not inclusive:
            costs[name] += int(cost.replace(",", ""))
    return total, costs


def callgrind_calls():
    """Return how often each function called each other one."""
    calls = Counter()
    for line in annotate("--auto=no", "--tree=calling").splitlines():
        if found := re.search(r" \*  [^:]*:(.*?)( \[+[^[]*\])?$", line):
            caller = found[1]
        elif found := re.search(r" >   [^:]*:(.*) \(([\d,]+)x\)", line):
            calls[caller, found[1]] += int(found[2].replace(",", ""))
    return calls


class Pprof:
    """A profile as protoc decodes it by pprof's own description."""

    def __init__(self):
        if not PROTO.exists():
            pytest.skip(f"there is no {PROTO}")
        Path("plain.pb").write_bytes(gzip.decompress(Path("pprof").read_bytes()))
        with open("plain.pb") as plain:
            done = tool("protoc", f"-I{PROTO.parent}", "--decode=perftools.profiles.Profile",
                        PROTO, stdin=plain)
        assert not done.stderr
        top = parse_message(iter(done.stdout.splitlines()))
        strings = top["string_table"]

        def text(message, key):
            return strings[message[key][0] if message[key] else 0]

        assert strings[0] == ""
        self.comments = [strings[index] for index in top["comment"]]
        self.types = [text(each, "type") for each in top["sample_type"]]
        self.build_ids = {text(each, "filename"): text(each, "build_id") for each in top["mapping"]}
        functions = {each["id"][0]: text(each, "name") for each in top["function"]}
        self.files = {text(each, "name"): text(each, "filename") for each in top["function"]}
        names = {each["id"][0]: functions[each["line"][0]["function_id"][0]]
                 for each in top["location"]}
        self.samples = [(each["location_id"], dict(zip(self.types, each["value"])))
                        for each in top["sample"]]
        self.names = names

    def costs(self, kind, inclusive=False):
        costs = Counter()
        for stack, values in self.samples:
            for location in set(stack) if inclusive else stack[:1]:
                costs[self.names[location]] += values[kind]
        return +costs


def parse_message(lines):
    fields = defaultdict(list)
    for line in lines:
        key, _, value = line.strip().partition(" ")
        if key == "}":
            break
        fields[key.rstrip(":")].append(
            parse_message(lines) if value == "{"
            else value[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
            if value[0] == '"' else int(value) if value.isdigit() else value)
    return fields


def query(text, *values):
    with closing(sqlite3.connect("sqlite")) as database:
        return database.execute(text, values).fetchall()


def coverage(path="lcov"):
    """Return each source file's records: for each key, the fields of its lines."""
    files = {}
    for line in Path(path).read_text().splitlines():
        key, _, value = line.partition(":")
        if key == "SF":
            assert value not in files
            record = files[value] = defaultdict(list)
        elif files and value:
            record[key].append(value.split(","))
    return files


def line_counts(record):
    return {int(line): int(count) for line, count in record["DA"]}


def llvm_profile(program):
    """Return llvm-profgen's text for each function: its head count, and the lines of its body."""
    done = tool("llvm-profgen-19", "--unsymbolized-profile=llvm-profile", f"--binary={program}",
                "--format=text", "--output=profile.txt")
    assert "error" not in done.stderr
    return {name: (int(head), body) for name, head, body in re.findall(
        r"^(\S+):\d+:(\d+)\n((?: .*\n)*)", Path("profile.txt").read_text(), re.M)}
