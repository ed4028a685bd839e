"""Named model profiles, kept in `LB_HOME`, and their API keys, which only the environment or the keyring holds."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import keyring
from filelock import FileLock
from keyring.errors import KeyringError, PasswordDeleteError
from pydantic import ValidationError

from lb_agent.chat.errors import ModelNotConfigured
from lb_agent.chat.settings import PROVIDERS, ModelProfile, first_problem
from lb_assets.errors import InputError
from lb_assets.formats.files import write_text
from lb_assets.home import lb_home
from lb_assets.stored import Stored

DEFAULT_MODEL = "claude-sonnet-5-6"

_SERVICE = "plasmagraph"
_KEY = re.compile(r"[!-~]+")
_PROVIDER_KEY = re.compile(r"\b(?:sk-|gsk_|AIza)[\w-]{20,}")
_MIN_SECRET = 8  # hiding a shorter one would garble ordinary words


class SavedProfiles(Stored):
    default: str | None = None
    profiles: dict[str, ModelProfile] = {}


def saved_profiles() -> SavedProfiles:
    try:
        return SavedProfiles.model_validate_json(_file().read_bytes())
    except FileNotFoundError:
        return SavedProfiles()
    except ValidationError as error:
        raise InputError(f"{_file()} cannot be read: {first_problem(error)} Correct it, or delete it.") from None


def new_profile(name: str, model: str, *, provider: str | None = None, **stated: Any) -> ModelProfile:
    """A profile at a provider or a `url`. A provider's key goes to another address only if its variable is named."""
    stated = {field: value for field, value in stated.items() if value is not None}
    if provider and "url" in stated:
        raise InputError("Give a provider or an address, not both.")
    if "url" not in stated:
        if stated.get("local"):
            raise InputError("A local profile needs the address of its server: --url http://127.0.0.1:8080.")
        if not (known := PROVIDERS.get(provider or provider_of(model) or "")):
            raise InputError(f"Say where {model} is: --url, or --provider with one of {', '.join(PROVIDERS)}.")
        stated = {"url": known.address, "protocol": known.protocol, "key_variable": known.key_variable} | stated
    try:
        return ModelProfile(name=name, model=model, **stated)
    except ValidationError as error:
        raise InputError(f"The profile cannot be used: {first_problem(error)}") from None


def save_profile(profile: ModelProfile) -> ModelProfile | None:
    """Add it. Gives the one of its name that it replaced, if any."""
    with _editing() as saved:
        replaced, saved.profiles[profile.name] = saved.profiles.get(profile.name), profile
    return replaced


def remove_profile(name: str) -> None:
    """Delete a profile. The default goes on naming it, so that no other provider silently takes its place."""
    with _editing() as saved:
        if not saved.profiles.pop(name, None):
            raise InputError(f"There is no profile {name!r}. See lb models list.")


def set_default_model(name: str | None) -> None:
    if name:
        resolve_profile(name)
    with _editing() as saved:
        saved.default = name


def chosen_model() -> str | None:
    """What the user chose, by `LB_MODEL` or `lb models use`. A key in the environment is no choice."""
    return os.environ.get("LB_MODEL") or saved_profiles().default


def resolve_profile(model: ModelProfile | str | None = None) -> ModelProfile:
    """The profile for a saved name, for `provider:model`, or for a model ID that names its maker."""
    if isinstance(model, ModelProfile):
        return model
    name = model or chosen_model() or DEFAULT_MODEL
    if profile := saved_profiles().profiles.get(name):
        return profile
    provider, _, model_id = name.partition(":")
    if provider in PROVIDERS and model_id:
        return new_profile(name, model_id, provider=provider)
    if provider_of(name):
        return new_profile(name, name)
    raise ModelNotConfigured(
        f"There is no model profile {name!r}. See lb models list, or write provider:model with one of "
        f"{', '.join(PROVIDERS)}."
    )


def provider_of(model: str) -> str | None:
    """The maker that a model ID names. Open weights, such as gpt-oss, are served in many places, and name none."""
    makers = (name for name, provider in PROVIDERS.items() if model.startswith(provider.model_prefixes))
    return None if "-oss" in model else next(makers, None)


@contextmanager
def _editing() -> Iterator[SavedProfiles]:
    with FileLock(_file().with_suffix(".lock")):
        yield (saved := saved_profiles())
        write_text(_file(), saved.model_dump_json(indent=2))


def _file() -> Path:
    return lb_home() / "models.json"


def find_key(variable: str) -> str | None:
    if key := os.environ.get(variable, "").strip():
        return key
    with suppress(KeyringError):
        return keyring.get_password(_SERVICE, variable)
    return None


def has_keyring() -> bool:
    return keyring.get_keyring().priority > 0


def require_key(profile: ModelProfile) -> str | None:
    """The profile's key, or None for a server that needs none."""
    if not (variable := profile.key_variable):
        return None
    if not (key := find_key(variable)):
        raise ModelNotConfigured(
            f"There is no key for {profile.name}. You can:\n"
            f"  set {variable}, or keep it in the system keyring with: lb models key {profile.name}\n"
            "  use a local model: lb models add NAME --model MODEL --url http://127.0.0.1:8080 --local --use\n"
            "  analyse without any model: lb run FOLDER"
        )
    if not _KEY.fullmatch(key):
        raise ModelNotConfigured(f"{variable} holds a space or another character that no key has.")
    return key


def save_key(profile: ModelProfile, key: str) -> None:
    variable = _variable(profile)
    if not _KEY.fullmatch(key := key.strip()):
        raise InputError("The key is empty, or holds a space or another character that no key has.")
    with suppress(KeyringError):
        keyring.set_password(_SERVICE, variable, key)
        if keyring.get_password(_SERVICE, variable) == key:
            return
    raise InputError(f"This machine has no keyring that can be written to. Set {variable} instead.")


def forget_key(profile: ModelProfile) -> None:
    try:
        keyring.delete_password(_SERVICE, _variable(profile))
    except PasswordDeleteError:
        raise InputError(f"The keyring holds no {profile.key_variable}.") from None
    except KeyringError:
        raise InputError("This machine has no keyring that can be written to.") from None


def without_keys(text: str, secrets: Iterable[str | None] = ()) -> str:
    """Hide these secrets, the providers' keys in the environment, and whatever has the shape of one."""
    for secret in (*secrets, *(os.environ.get(provider.key_variable) for provider in PROVIDERS.values())):
        if secret and len(secret := secret.strip()) >= _MIN_SECRET:
            text = text.replace(secret, "[key]")
    return _PROVIDER_KEY.sub("[key]", text)


def _variable(profile: ModelProfile) -> str:
    if not profile.key_variable:
        raise InputError(f"{profile.name} takes no key. Add it again with --key-variable NAME.")
    return profile.key_variable
