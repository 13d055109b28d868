"""A compile that several builds share runs once, with no compiler cache installed."""

import os
import shutil

from building import answer, simple


def test_a_shared_compile_runs_once_and_is_never_stale(project, tmp_path):
    simple(project, "cuda", targets=["sm_80", "sm_90"], top="support: {sources: [host.cpp]}")
    project.write("src/host.cpp", '#include "value.h"\nextern "C" int answer() { return VALUE; }')
    project.write("src/value.h", "#define VALUE 1")
    log = tmp_path / "compiles"
    project.program(
        "g++",
        f'case "$*" in *" -E "*) ;; *host.cpp) echo >> {log}; sleep 1;; esac\n'
        f'exec {shutil.which("g++")} "$@"',
    )
    for folder in os.environ["PATH"].split(os.pathsep):  # all that is installed, but for the caches
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            if not name.endswith("ccache") and not os.path.lexists(
                link := project.root / ".bin" / name
            ):
                link.symlink_to(f"{folder}/{name}")
    project.env |= {
        "PATH": project.root / ".bin",
        "ARCHMATRIX_COMPILER_CACHE": None,
        "CCACHE_DIR": tmp_path / "ccache",
    }

    for round_number in (1, 2):
        project.write("src/value.h", f"#define VALUE {round_number}")
        project.archmatrix("build", "all")
        assert len(log.read_text()) == round_number
        assert [answer(project, build) for build in ("sm_80", "sm_90")] == [round_number] * 2
