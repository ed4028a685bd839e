"""What a user can set about the agent: its limits, and the profile that says where a model is."""

import os
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from lb_assets.errors import InputError
from lb_assets.validation import broken_rule

Protocol = Literal["anthropic", "openai", "responses"]


class Provider(BaseModel):
    protocol: Protocol
    url: str
    key_variable: str
    model_prefixes: tuple[str, ...] = ()
    url_variable: str | None = None

    @property
    def address(self) -> str:
        """Where its models are asked: at its own address, unless the environment names another."""
        return os.environ.get(self.url_variable or "") or self.url


PROVIDERS = {
    "anthropic": Provider(
        protocol="anthropic",
        url="https://api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        model_prefixes=("claude-",),
        url_variable="ANTHROPIC_BASE_URL",
    ),
    "openai": Provider(
        protocol="openai",
        url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        model_prefixes=("gpt-",),
        url_variable="OPENAI_BASE_URL",
    ),
    "gemini": Provider(
        protocol="openai",
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        model_prefixes=("gemini-",),
    ),
    "groq": Provider(protocol="openai", url="https://api.groq.com/openai/v1", key_variable="GROQ_API_KEY"),
}


class ModelProfile(BaseModel):
    """A model at an address. It holds the name of its key's variable, never the key."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str = Field(pattern=r"^[A-Za-z0-9][\w.:/-]{0,79}$")
    model: str = Field(min_length=1)
    url: str
    protocol: Protocol = "anthropic"
    key_variable: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    local: bool = Field(
        default=False, description="Declared by the user: the model may see rows, sample IDs and paths."
    )

    @property
    def provider(self) -> str | None:
        """The public provider at this address, if any. Its regional hosts count, such as eu.api.openai.com."""
        host = f".{urlsplit(self.url).hostname}"
        return next((name for name, one in PROVIDERS.items() if host.endswith(f".{urlsplit(one.url).hostname}")), None)

    @property
    def is_sdk_address(self) -> bool:
        """Whether the environment variables of its protocol's SDK were set for this address."""
        maker = PROVIDERS[name := "anthropic" if self.protocol == "anthropic" else "openai"]
        if maker.address == maker.url:
            return self.provider == name
        return urlsplit(maker.address)[:2] == urlsplit(self.url)[:2]

    @model_validator(mode="after")
    def _address_is_plain(self) -> Self:
        address = urlsplit(self.url)
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError("the address must start with http:// or https://, and name a host")
        if address.username or address.password or address.query:
            raise ValueError("the address must hold no password or query; keys go in a variable or the keyring")
        if self.local and self.provider:
            raise ValueError(f"{address.hostname} is a public provider, and cannot be declared local")
        return self


class AgentSettings(BaseModel):
    """An agent's model, limits and tools. Each field has its own description.

    Example:
        >>> AgentSettings(tools="scan_dataset, read_results").tools
        ['scan_dataset', 'read_results']
    """

    model_config = ConfigDict(extra="forbid", validate_assignment=True, allow_inf_nan=False)

    model: ModelProfile | str | None = Field(default=None, description="A profile, its name, or a provider's model ID.")
    timeout_seconds: float = Field(default=1200, gt=0, le=30 * 86400, description="The time limit of a turn.")
    max_iterations: int = Field(default=50, ge=1, description="Replies of the model in one turn.")
    max_tokens: int | None = Field(
        default=None, ge=1, description="Tokens in one reply, with its thinking; by default what suits the model."
    )
    temperature: float | None = Field(default=None, ge=0, le=2, description="Sent only to providers that have it.")
    max_retries: int = Field(default=2, ge=0, description="After a rate limit or a server error, at the same provider.")
    allow_runs: bool = Field(default=False, description="Run analyses without proposing them first.")
    guess_names: bool = Field(default=True, description="Hide from a remote model the proper nouns that you type.")
    enable_caching: bool = Field(default=True, description="Ask Claude to cache the prompt between replies.")
    enable_code_execution: bool = Field(
        default=True, description="Run generated code in the sandbox; else only show it."
    )
    code_seconds: float = Field(default=120, gt=0, le=86400, description="The time limit of one run of generated code.")
    code_memory_mb: int = Field(default=4096, ge=64, le=2**24, description="Its limit on memory, as address space.")
    tools: list[str] | None = Field(
        default=None, min_length=1, description="Only these of our tools, for a small model."
    )

    @field_validator("tools", mode="before")
    @classmethod
    def _split(cls, tools: Any) -> Any:
        return tools.replace(",", " ").split() if isinstance(tools, str) else tools

    def changed(self, **changes: Any) -> Self:
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            raise InputError(first_problem(error)) from None


def first_problem(error: ValidationError) -> str:
    """The field and the cause, without the value, which may be a key typed in the wrong place."""
    problem = error.errors()[0]
    return broken_rule(".".join(map(str, problem["loc"])), problem).strip()
