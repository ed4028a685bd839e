"""The `lb` command. Each command imports what it needs when it runs, so that `lb --help` is instant."""

from lb_agent.cli.commands import main

__all__ = ["main"]
