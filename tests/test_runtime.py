import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import sparsuit
from sparsuit._runtime.blocks import join_parts

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def python(script, **options):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)], stdout=subprocess.PIPE, text=True, **options
    )


# Hours of work, if nothing stops it.
ENDLESS = """
    import numpy as np, sparsuit
    A = np.random.default_rng(0).standard_normal((600, 2000))
    sparsuit.omp(A, A[:, 0], 1)
    print("ready", flush=True)
    try:
        sparsuit.omp(A, np.broadcast_to(A.sum(axis=1)[:, None], (600, 1_000_000)), 500)
    except KeyboardInterrupt:
        print("interrupted")
"""


@posix
def test_long_work_shows_progress_at_a_terminal_and_answers_ctrl_c():
    import pty
    import termios

    sparsuit.omp(np.eye(2), [1, 0])
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with python(ENDLESS, stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
        os.close(terminal)
        try:
            assert child.stdout.readline() == "ready\n"
            assert b"%|" in os.read(reader, 1000)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "interrupted\n"
        finally:
            child.kill()
            os.close(reader)


def test_omp_does_not_import_scikit_learn():
    script = "import sys, sparsuit; sparsuit.omp([[1]], [1]); print('sklearn' in sys.modules)"
    assert python(script).communicate()[0] == "False\n"


def test_editing_a_callee_recompiles_its_callers(tmp_path):
    package = tmp_path / "demo"
    package.mkdir()
    header = "from sparsuit._runtime.jit import inline, kernel\n"
    (package / "caller.py").write_text(header + "from demo.callee import value\n@kernel\ndef run(): return value()")
    for value in 1, 22:
        (package / "callee.py").write_text(header + f"@inline\ndef value(): return {value}")
        assert python("from demo.caller import run; print(run())", cwd=tmp_path).communicate()[0] == f"{value}\n"


def test_kernels_work_with_nowhere_to_cache(tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "lone.py").write_text("from sparsuit._runtime.jit import kernel\n@kernel\ndef run(): return 3")
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__"))
    assert python("import lone; print(lone.run())", cwd=tmp_path, env=os.environ | blocked).communicate()[0] == "3\n"


def test_parts_join_whatever_their_shapes():
    parts = [(np.arange(n), np.zeros((n, 0)), np.ones((2 * n, 3), "F")[::2]) for n in (2, 0, 3)]
    for joined, expected in zip(join_parts(parts), map(np.concatenate, zip(*parts, strict=True)), strict=True):
        np.testing.assert_array_equal(joined, expected, strict=True)
