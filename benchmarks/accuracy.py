"""Run every accuracy table, each script in a process of its own. It takes several hours."""

import argparse
import subprocess
import sys
from pathlib import Path

SCRIPTS = "clustering", "learning", "activations", "recovery", "trust", "images", "selection", "tables", "doubt"
SCRIPTS += "large_tables", "reproduce"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", help=f"any of {', '.join(SCRIPTS)}; by default all")
    parser.add_argument("--data", required=True, help="the folder of .npz files (see docs/accuracy.md)")
    parser.add_argument("--out", type=Path, default=Path("build/accuracy"), help="for each script's tables")
    given, failed = parser.parse_args(), []
    given.out.mkdir(parents=True, exist_ok=True)
    for script in given.scripts or SCRIPTS:
        print(path := given.out / f"{script}.md", flush=True)
        data = [given.data] if script == "reproduce" else ["--data", given.data]
        command = [sys.executable, Path(__file__).with_name(f"{script}.py"), *data]
        with path.open("w") as tables:
            if subprocess.run(command, stdout=tables, check=False).returncode:
                failed.append(script)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
