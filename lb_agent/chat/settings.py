"""What a user can set about the agent."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from lb_agent.chat.models.records import ModelProfile
from lb_assets.errors import InputError


class AgentSettings(BaseModel):
    """An agent's model, limits and tools."""

    model_config = ConfigDict(extra="forbid", validate_assignment=True, allow_inf_nan=False)

    model: ModelProfile | str | None = Field(default=None, description="A profile, its name, or a provider's model ID.")
    timeout_seconds: float = Field(default=1200, gt=0, le=30 * 86400, description="The time limit of a turn.")
    max_iterations: int = Field(default=50, ge=1, description="Replies of the model in one turn.")
    max_tokens: int = Field(default=8192, ge=1, description="Tokens in one reply.")
    temperature: float | None = Field(default=None, ge=0, le=2, description="Sent only to providers that have it.")
    max_retries: int = Field(default=2, ge=0, description="After a rate limit or a server error, at the same provider.")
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
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, problem['loc']))}: {cause}.".removeprefix(": ")
