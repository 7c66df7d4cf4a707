import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import sparsuit
from sparsuit._runtime.chunks import join_parts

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


def shown_at_a_terminal(script):
    import pty
    import termios

    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with python(script, stderr=terminal, env=os.environ | {"TQDM_MININTERVAL": "0"}):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while part := os.read(reader, 1 << 16):
                shown += part
    os.close(reader)
    return shown.decode()


@posix
def test_a_single_job_counts_its_steps_at_a_terminal():
    shown = shown_at_a_terminal(
        """
        import sys, numpy as np, sparsuit, sparsuit._runtime.progress
        sparsuit._runtime.progress._DELAY_SECONDS = 0
        rng = np.random.default_rng(0)
        A = rng.standard_normal((40, 64))
        y = A @ rng.standard_normal(64)
        for progress in True, False:
            for job in (
                lambda: sparsuit.recover(A, y, progress=progress),
                lambda: sparsuit.imaging.reconstruct(A, y, (8, 8), progress=progress),
                lambda: sparsuit.StructuredRegressor(progress=progress).fit(A, y),
            ):
                print("<job>", file=sys.stderr)
                job()
        """
    )
    assert ["2 steps" in part for part in shown.split("<job>")[1:]] == [True] * 3 + [False] * 3


@posix
def test_compiling_is_announced_once_and_only_when_it_happens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lone.py").write_text(
        "from sparsuit._runtime.compiler.jit import kernel\n@kernel\ndef run(x): return x"
    )
    script = "import lone; from sparsuit._runtime.chunks import run_each; run_each(lone.run, {}, n_jobs=2, progress={})"
    runs = ([1, 2.0], True), ([1, 2.0], True), ([1j], False)
    assert [shown_at_a_terminal(script.format(*run)).count("Compiling") for run in runs] == [1, 0, 0]


@pytest.mark.parametrize(
    ("callee", "use"),
    [("@inline\ndef value(): return {}", "value()"), ("value = {}", "value"), ("value = np.array([{}])", "value[0]")],
)
def test_editing_a_callee_or_a_constant_recompiles_its_users(tmp_path, callee, use):
    package = tmp_path / "demo"
    package.mkdir()
    header = "import numpy as np\nfrom sparsuit._runtime.compiler.jit import inline, kernel\n"
    (package / "caller.py").write_text(header + f"from demo.callee import value\n@kernel\ndef run(): return {use}")
    for value in 1, 22:
        (package / "callee.py").write_text(header + callee.format(value))
        assert python("from demo.caller import run; print(run())", cwd=tmp_path).communicate()[0] == f"{value}\n"


@pytest.mark.parametrize("damage", ["short index", "short data", "unwritable data"])
def test_a_damaged_cache_costs_one_compilation(tmp_path, damage):
    (tmp_path / "lone.py").write_text("from sparsuit._runtime.compiler.jit import kernel\n@kernel\ndef run(): return 3")

    def answer_and_hits():
        script = "import lone; print(lone.run(), len(lone.run.stats.cache_hits))"
        return python(script, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": "cache"}).communicate()[0]

    assert answer_and_hits() == "3 0\n"
    (path,) = tmp_path.rglob("*.nbi" if damage == "short index" else "*.nbc")
    if damage == "unwritable data":  # a folder in its place stops root too
        path.unlink(), path.mkdir()
    else:
        path.write_bytes(path.read_bytes()[:40])
    assert [answer_and_hits(), answer_and_hits()] == ["3 0\n", "3 0\n" if damage == "unwritable data" else "3 1\n"]


def test_a_generic_cpu_gets_no_instruction_of_the_host(tmp_path):
    (tmp_path / "lone.py").write_text(
        "from sparsuit._runtime.compiler.jit import kernel\nfrom sparsuit._runtime.compiler.pairs import write_peaks\n"
        "@kernel\ndef run(vectors, rows, out): write_peaks(vectors, rows, out)"
    )
    script = """
        import numpy as np, lone
        from sparsuit._runtime.compiler.pairs import ROWS_AT_ONCE as rows, VECTORS_AT_ONCE as vectors
        out = np.zeros(vectors, "f")
        lone.run(np.full((1, vectors, 2), 3, "h"), np.full((rows, 2), -5, "h"), out)
        print(set(out.tolist()))
    """
    assert python(script, cwd=tmp_path, env=os.environ | {"NUMBA_CPU_NAME": "generic"}).communicate()[0] == "{30.0}\n"


def test_without_the_compiler_files_are_read_and_solvers_say_why_not():
    script = """
        import sparsuit, sparsuit.io
        try:
            sparsuit.omp([[1]], [1])
        except RuntimeError as error:
            print(error)
    """
    assert "unset NUMBA_DISABLE_JIT" in python(script, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}).communicate()[0]


def test_kernels_work_with_nowhere_to_cache(tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "lone.py").write_text("from sparsuit._runtime.compiler.jit import kernel\n@kernel\ndef run(): return 3")
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__"))
    assert python("import lone; print(lone.run())", cwd=tmp_path, env=os.environ | blocked).communicate()[0] == "3\n"


def test_parts_join_whatever_their_shapes():
    parts = [(np.arange(n), np.zeros((n, 0)), np.ones((2 * n, 3), "F")[::2]) for n in (2, 0, 3)]
    for joined, expected in zip(join_parts(parts), map(np.concatenate, zip(*parts, strict=True)), strict=True):
        np.testing.assert_array_equal(joined, expected, strict=True)
