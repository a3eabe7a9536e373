"""The build, installed to a prefix and unpacked from its package. make test-install does more."""

import os
import re
import shutil
import stat
from pathlib import Path

import pytest

import shells
from harness import BUILD, TESTS, run

pytestmark = pytest.mark.large  # a program that links the library has no sanitizers
ROOT = TESTS.parent
LIST = "lib/ptsight/installed-files"


def installer(argument, **options):
    """What make install and make uninstall run."""
    places = {name: str(options.pop(name, "")) for name in ("PREFIX", "DESTDIR")}
    return run(ROOT / "scripts/install", argument, env={**os.environ, **places}, **options)


def files(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir()}


def use(prefix, *uses):
    """Nothing in the prefix may lead back to the checkout, so its absence would change nothing."""
    for path in prefix.rglob("*"):
        assert prefix in path.resolve(strict=True).parents
        assert path.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH) == stat.S_IROTH, path
    assert str(ROOT) not in run("readelf", "-d", prefix / "bin/ptsight",
                                *prefix.glob("lib/**/*.so*")).stdout
    run(TESTS / "use-installed", prefix, *uses, env={
        **os.environ, "PATH": f"{prefix}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": f"{prefix}/lib",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})


def test_an_installed_tree_works_wherever_it_is_moved():
    for program in ("lldb-19", "pkg-config", "qemu-x86_64"):
        shells.need(program)
    installer(BUILD, PREFIX="/opt/x", DESTDIR="stage", preexec_fn=lambda: os.umask(0o077))
    prefix = Path("stage/opt/x").rename("my tools, é").resolve()
    support = {name for name in files(BUILD / "kernel")
               if re.fullmatch(r"Kbuild|[\w/]+\.[ch]", name)}
    assert files(prefix / "lib/ptsight/kernel") == support > {"Kbuild", "module.c"}
    assert files(prefix / "include") == files(ROOT / "include")
    assert files(prefix) == set((prefix / LIST).read_text().splitlines()) >= {
        "bin/ptsight-slurm", "lib/ptsight/qemu/init", "share/ptsight/gem5/se.py",
        "share/doc/ptsight/docs/install.md", "share/man/man1/ptsight-top.1",
        "share/bash-completion/completions/ptsight", "share/zsh/site-functions/_ptsight",
        "share/fish/vendor_completions.d/ptsight.fish"}
    use(prefix, "top", "debug", "library", "qemu")

    (prefix / "lib/ptsight/ptsight_debug.py").unlink()
    assert f"{prefix}/lib/ptsight/ptsight_debug.py is missing; install" in run(
        prefix / "bin/ptsight", "debug", "--lldb", "true", status=1).stderr


def test_installing_again_and_removing_touch_only_our_files():
    prefix = Path("local").resolve()
    others = {"bin/other", "share/ptsight/vmlinuz-1"}
    assert "Add " in installer(BUILD, PREFIX="~/local").stdout
    ours = files(prefix)
    for name in [*others, "lib/ptsight/kernel/older.c"]:
        (prefix / name).touch()
    with open(prefix / LIST, "a") as listed:
        print("lib/ptsight/kernel/older.c", file=listed)
    installer(BUILD, PREFIX=prefix)
    assert files(prefix) == ours | others

    installer("--remove", PREFIX=prefix)
    assert files(prefix) == others
    assert list(prefix.rglob("*ptsight*")) == [prefix / "share/ptsight"]
    assert "same PREFIX" in installer("--remove", PREFIX=prefix, status=1).stderr
    assert "full path" in installer(BUILD, PREFIX="here", status=1).stderr
    assert "not a folder" in installer(BUILD, PREFIX=prefix / "bin/other/x", status=1).stderr


def test_the_package():
    for program in ("dpkg-shlibdeps", "file", "pkg-config"):
        shells.need(program)
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd(),
        preexec_fn=lambda: os.umask(0o077))
    package, = Path().glob("ptsight_*_amd64.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    for name in ("libc6", "libdw1", "libelf1", "libjansson4", "libncursesw6", "libzydis"):
        assert name in depends
    assert "-dev" not in depends
    assert {line.split()[1] for line in run("dpkg-deb", "-c", package).stdout.splitlines()} == {
        "root/root"}
    run("dpkg-deb", "-x", package, "root")
    shutil.rmtree("_CPack_Packages")
    assert os.listdir("root") == ["usr"] and LIST not in files("root/usr")
    assert files("root/usr") >= {"share/man/man1/ptsight.1.gz", "share/doc/ptsight/copyright",
                                 "share/zsh/vendor-completions/_ptsight"}
    use(Path("root/usr").resolve(), "top", "library")


@pytest.mark.quick
@pytest.mark.parametrize("culprit, status", [("linux-headers-cloud-amd64", 0), ("gdb", 1)])
def test_set_up_installs_nothing_that_changes_the_boot(culprit, status):
    """As on Debian 13, where the headers' package depends on the kernel's."""
    if "ID=debian" not in Path("/etc/os-release").read_text().split():
        pytest.skip("only Debian is given a guest kernel")
    tools = {"dpkg-query": "exit 1", "busybox": ":", "systemctl": ":", "sudo": 'exec "$@"',
             "apt-get": f"""case "$*" in
                 "install -s"*{culprit}*) echo "Inst linux-image-6.12-amd64 (6.12 Debian)" ;;
                 "install -y"*) echo "$*" >>installed ;;
                 esac"""}
    for name, text in tools.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        os.chmod(name, 0o755)
    Path("installed").touch()
    done = run(TESTS.parent / "scripts/install-packages", "test", status=status,
               env={**os.environ, "PATH": f"{Path.cwd()}:{os.environ['PATH']}"})
    installed = Path("installed").read_text().split()
    assert "linux-image-6.12-amd64" in done.stderr and culprit not in installed
    assert ("valgrind" in installed) == (status == 0)
