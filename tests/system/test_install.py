"""Builds and installs as a user would, outside the checkout."""

import os
import shlex

import pytest

from harness import GIB, MIB, SOURCE_DIR, need_program, pocl, wait_until
from harness.sources import build_step, own_build, unpack_release

pytestmark = own_build

POLICY = "[defaults]\nheap_size = 50%\nalloc_percent = 25\n"


def clone(directory):
    need_program("git")
    if not (SOURCE_DIR / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    build_step(["git", "clone", SOURCE_DIR.as_uri(), "clone"], directory)
    build_step(["autoreconf", "--install"], directory / "clone")
    return directory / "clone"


def files_under(directory):
    return [path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir()]


def build_example(prefix, directory):
    flags = build_step(
        ["env", f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig",
         "pkg-config", "--cflags", "--libs", "gpumem", "OpenCL"], directory,
    )
    source = prefix / "share/doc/gpumem/examples/example.c"
    build_step(["cc", "-o", "example", source, *shlex.split(flags.stdout)], directory)
    return directory / "example"


def run_main_job(machine, prefix, directory):
    # Nothing but the installation itself may tell its programs where their parts are.
    env = {
        "PATH": os.environ["PATH"], "LD_LIBRARY_PATH": None,
        "GPUMEM_SOCKET": directory / "run/gpumem.sock",
    }
    (prefix / "etc/gpumem/gpumem.conf.d/test.conf").write_text(POLICY)
    machine.spawn(
        [prefix / "sbin/gpumemd", "--runtime-dir", directory / "run",
         "--state-dir", directory / "state"], env=env,
    )
    ctl = prefix / "bin/gpumemctl"
    wait_until(lambda: machine.run([ctl, "rescan"], env=env, status=None).returncode == 0)
    example = build_example(prefix, directory)
    output = machine.run([example], env=env).stdout
    assert f"heap {2 * GIB // MIB} MiB, largest buffer 512 MiB" in output
    output = machine.run([ctl, "run", "--memory=256M", "--", example], env=env).stdout
    assert "heap 256 MiB, largest buffer 64 MiB" in output
    (prefix / "etc/gpumem/gpumem.conf.d/test.conf").unlink()


@pytest.mark.parametrize("get_sources", [unpack_release, clone])
def test_install_use_and_uninstall(machine, workdir, get_sources):
    here = machine([pocl(gib=4)])
    sources = get_sources(workdir)
    prefix = workdir / "prefix"
    build_step(["./configure", f"--prefix={prefix}", "CFLAGS=-O0"], sources)
    build_step(["make", f"-j{os.cpu_count()}", "install"], sources)

    hidden = sources.rename(workdir / "hidden")
    run_main_job(here, prefix, workdir)
    hidden.rename(sources)

    build_step(["make", "uninstall"], sources)
    assert files_under(prefix) == []
