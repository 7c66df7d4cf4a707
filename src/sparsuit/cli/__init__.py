"""The `sparsuit` command: arguments in, files and a summary out."""

import click


@click.group()
def main() -> None:
    """Sparse coding, structured recovery and subspace clustering."""


@main.command()
def demo() -> None:
    """Do the three jobs on real data that needs no download."""
    from sparsuit.cli.demo import run_demo

    for line in run_demo():
        click.echo(line)
