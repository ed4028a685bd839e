"""Model profiles. A key can be stored, and is never given back."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from lb_agent.chat.models.client import ProbeResult, probe_model
from lb_agent.chat.models.profiles import (
    DEFAULT_MODEL,
    chosen_model,
    find_key,
    has_keyring,
    new_profile,
    remove_profile,
    resolve_profile,
    save_key,
    save_profile,
    saved_profiles,
    set_default_model,
)
from lb_agent.chat.settings import PROVIDERS, ModelProfile, Protocol
from lb_agent.web.routes.context import Body, as_not_found
from lb_assets.errors import InputError

router = APIRouter(prefix="/api/llm", tags=["models"])


class Profile(ModelProfile):
    has_key: bool | None = Field(description="Null if it needs none.")


class ModelConfig(BaseModel):
    """`in_use` answers a message that names no model. It is not `ready` without a profile or its key."""

    in_use: str
    ready: bool
    usable: list[str] = Field(description="The models that have all they need to answer.")
    has_keyring: bool = Field(description="Without one, a key can only come from a variable.")
    profiles: list[Profile]
    providers: list[str]


class NewProfile(Body):
    """At a `provider`, or at a `url`. Only a `local` one may see patient data."""

    name: str
    model: str
    provider: str | None = None
    url: str | None = None
    protocol: Protocol | None = None
    key_variable: str | None = None
    local: bool = False
    key: str | None = Field(default=None, description="Kept in the system keyring.")
    use: bool = True


class Choice(Body):
    name: str | None = Field(description="Null clears the choice, or probes the model in use.")


@router.get("/config")
def read_config() -> ModelConfig:
    in_use = chosen_model() or DEFAULT_MODEL
    profiles = [_describe(profile) for profile in saved_profiles().profiles.values()]
    usable = list(filter(_is_usable, dict.fromkeys([in_use, *(one.name for one in profiles), DEFAULT_MODEL])))
    return ModelConfig(
        in_use=in_use,
        ready=in_use in usable,
        usable=usable,
        has_keyring=has_keyring(),
        profiles=profiles,
        providers=list(PROVIDERS),
    )


@router.post("/config")
def add_profile(body: NewProfile) -> ModelConfig:
    """It replaces the one of its name. Nothing is sent to the model."""
    profile = new_profile(**body.model_dump(exclude={"key", "use"}))
    if body.key:
        save_key(profile, body.key)
    save_profile(profile)
    if body.use:
        set_default_model(profile.name)
    return read_config()


@router.patch("/config")
def choose_profile(body: Choice) -> ModelConfig:
    set_default_model(body.name)
    return read_config()


@router.delete("/config/{name:path}")
def delete_profile(name: str) -> ModelConfig:
    """Its key stays in the keyring."""
    with as_not_found():
        remove_profile(name)
    return read_config()


@router.post("/probe")
def probe(body: Choice) -> ProbeResult:
    """Whether the model answers and can call a tool. Nothing of the user's is sent."""
    return probe_model(body.name)


def _is_usable(name: str) -> bool:
    try:
        return _describe(resolve_profile(name)).has_key is not False
    except InputError:
        return False


def _describe(profile: ModelProfile) -> Profile:
    return Profile(**dict(profile), has_key=bool(find_key(profile.key_variable)) if profile.key_variable else None)
