"""Run the command as a user would."""

from click.testing import CliRunner

from sparsuit.cli import main


def run(line, status=0):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == status, result.output
    return result
