"""`lb models`: named profiles, their keys and the probe."""

import sys
from typing import Any

import click

from lb_agent.cli.options import echo_json, json_option
from lb_assets.errors import InputError


@click.group()
def models() -> None:
    """Choose the language model of lb ask and lb chat."""


@models.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """List the profiles. A star marks the one in use."""
    from lb_agent.chat.models.profiles import DEFAULT_MODEL, chosen_model, find_key, resolve_profile, saved_profiles

    saved, chosen = saved_profiles(), chosen_model() or DEFAULT_MODEL
    if as_json:
        return echo_json(saved)
    for name in dict.fromkeys([*saved.profiles, chosen]):
        try:
            profile = resolve_profile(name)
        except InputError:
            click.echo(f"There is no profile {name}, which is the one chosen. Choose another: lb models use NAME")
            continue
        variable = profile.key_variable
        key = f"{variable} is {'set' if find_key(variable) else 'missing'}" if variable else "no key"
        place = "local" if profile.local else "remote"
        click.echo(f"{'*' if name == chosen else ' '} {name}: {profile.model} at {profile.url} ({place}, {key})")
    return None


@models.command()
@click.argument("name")
@click.option("--model", required=True, help="The model's ID at its server.")
@click.option("--provider", metavar="NAME", help="anthropic, openai, gemini or groq.")
@click.option("--url", help="The address of any other server.")
@click.option(
    "--protocol",
    type=click.Choice(["anthropic", "openai", "responses"]),
    help="What --url speaks; anthropic by default.",
)
@click.option("--key-variable", metavar="NAME", help="The environment variable that holds its key.")
@click.option("--local", is_flag=True, help="Declare that it may see patient data: rows, sample IDs and paths.")
@click.option("--use", "as_default", is_flag=True, help="Make it the default.")
def add(name: str, model: str, as_default: bool, **stated: Any) -> None:
    """Add a profile, or replace the one of that name."""
    from lb_agent.chat.models.profiles import new_profile, save_profile, set_default_model

    if old := save_profile(profile := new_profile(name, model, **stated)):
        click.echo(f"Replaced the earlier {name}, which was {old.model} at {old.url}.")
    if as_default:
        set_default_model(name)
    sees = "local: it sees patient data" if profile.local else "remote: it sees only aggregates and handles"
    click.echo(f"Saved {name}, as {sees}. Try it with: lb models probe {name}")


@models.command()
@click.argument("name", required=False)
def use(name: str | None) -> None:
    """Make a profile the default. Without a name, clear the choice."""
    from lb_agent.chat.models.profiles import set_default_model

    set_default_model(name)
    click.echo(f"The default is {name}." if name else "No model is chosen.")


@models.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a profile. Its key stays in the keyring."""
    from lb_agent.chat.models.profiles import remove_profile, saved_profiles

    remove_profile(name)
    click.echo(f"Removed {name}." + " Choose another default: lb models use NAME" * (saved_profiles().default == name))


@models.command()
@click.argument("name", required=False)
@click.option("--forget", is_flag=True, help="Delete it from the keyring instead.")
def key(name: str | None, forget: bool) -> None:
    """Keep a profile's key in the system keyring. It is asked for, or read from a pipe."""
    from lb_agent.chat.models.profiles import forget_key, resolve_profile, save_key

    profile = resolve_profile(name)
    if forget:
        forget_key(profile)
    else:
        save_key(profile, click.prompt("Key", hide_input=True) if sys.stdin.isatty() else sys.stdin.read())
    click.echo(f"The keyring {'no longer' if forget else 'now'} holds {profile.key_variable}.")


@models.command()
@click.argument("name", required=False)
def probe(name: str | None) -> None:
    """Check that a model answers and can call a tool. Nothing of yours is sent."""
    from lb_agent.chat.models.client import probe_model

    result = probe_model(name)
    if not result.calls_tools:
        raise click.ClickException(result.detail)
    click.echo(f"{result.profile} works. {result.detail}")
