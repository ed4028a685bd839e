"""Why a turn ended without an answer. Each message is written for the user, and the conversation goes on."""

from lb_assets.errors import InputError, RunFailed


class AgentError(RunFailed):
    """The base of every failure of an agent's turn.

    Example:
        >>> from lb_agent.chat.errors import RateLimited
        >>> issubclass(RateLimited, AgentError)
        True
    """


class ModelError(AgentError):
    """The model could not be reached, or gave no usable reply."""


class ModelNotConfigured(ModelError, InputError):
    """No such profile, no key, a key that was refused, or a missing SDK."""


class RateLimited(ModelError):
    """The provider is overloaded or limits requests, even after the retries."""


class ModelRefused(ModelError):
    """The model declined to answer."""


class ContextFull(ModelError):
    """The conversation no longer fits the model's context."""


class MalformedToolCall(ModelError):
    """The model kept calling unknown tools, or giving invalid arguments."""


class LoopDetected(AgentError):
    """The model repeated itself, or used up its iterations."""


class TurnTimeout(AgentError):
    """The turn passed its time limit."""


class TurnStopped(AgentError):
    """The user stopped the turn."""


class OnlyProposed(AgentError):
    """The model proposed a run or a change, and nobody has accepted it. The proposal stays open."""


class McpServerError(AgentError):
    """An outside MCP server did not start, or died."""


class CodeExecutionError(AgentError):
    """Generated code kept failing."""
