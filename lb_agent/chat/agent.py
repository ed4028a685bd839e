"""The agent: one conversation, with a model that may call our tools."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Lock, Timer
from typing import Any, Self

from lb_agent.chat import errors
from lb_agent.chat.display import Display
from lb_agent.chat.events import Proposal, ToolProgress, Turn, TurnEnded, TurnError, TurnEvent
from lb_agent.chat.mcp.client import McpServers
from lb_agent.chat.mcp.config import read_mcp_config
from lb_agent.chat.memory.conversations import (
    create_conversation,
    decline_proposals,
    load_conversation,
    load_turns,
    open_proposals,
    save_turn,
)
from lb_agent.chat.memory.store import Conversation
from lb_agent.chat.models.client import Limit
from lb_agent.chat.models.profiles import require_key, resolve_profile, without_keys
from lb_agent.chat.privacy.gateway import Gateway, default_log
from lb_agent.chat.settings import AgentSettings, ModelProfile
from lb_agent.chat.tools.base import ToolContext, follow_runs
from lb_agent.chat.turn import TurnLoop, read_pictures
from lb_assets.errors import InputError
from lb_assets.workspace.registry import Dataset, dataset_at, remembered_options

MAX_MESSAGE = 100_000
NOTHING_PROPOSED = "That proposal is no longer open. Ask for it again."
_AFTER_FULL_CONTEXT = (
    " From now on the model is shown only the newer half of this conversation, without tool results. Ask again, or "
    "for less."
)
Source = str | Path | Dataset


class Agent:
    """A conversation with a model about your data. A new one is stored from its first turn.

    Args:
        path: The folder or folders to talk about.
        llm: A model profile, its name, or a provider's model ID; by default the one that you chose.
        verbose: Print the answer and the tool calls as they come.
        mcp_config: A JSON file that names outside MCP servers.
        conversation: The ID of a stored conversation to go on with.
        settings: Its limits and tools.
        **changes: Fields of `AgentSettings`, which hold over `settings`.

    Example:
        >>> Agent("trial", max_iterations=20).go("Which features differ?", run=True)  # doctest: +SKIP
    """

    def __init__(
        self,
        path: Source | list[Source] | None = None,
        llm: ModelProfile | str | None = None,
        verbose: bool = False,
        mcp_config: str | Path | None = None,
        *,
        name: str | None = None,
        conversation: str | None = None,
        settings: AgentSettings | None = None,
        **changes: Any,
    ) -> None:
        self.settings = (settings or AgentSettings()).changed(**changes, **({"model": llm} if llm else {}))
        self.verbose = verbose
        self.servers = McpServers(read_mcp_config(Path(mcp_config)) if mcp_config else [])
        paths = path if isinstance(path, list) else [] if path is None else [path]
        if name is not None and not paths:
            raise InputError("--name needs a folder.")
        self._given = [_dataset(one, name) for one in paths]
        self._given_registered = {one.id: remembered_options(one.id, one.out) for one in self._given}
        self._busy = Lock()
        self.turns: list[Turn]
        weakref.finalize(self, self.servers.close)
        self.reset()
        if conversation:
            self.resume(conversation)
            for dataset in self._given:
                self.add_dataset(dataset)

    def go(self, query: str, **options: Any) -> str:
        """The answer. It takes the options of `ask`, and raises its error, or `OnlyProposed` if a proposal waits."""
        turn = self.ask(query, **options)
        if turn.error:
            raise turn.error.exception()
        if titles := "; ".join(one.title for one in turn.proposals):
            raise errors.OnlyProposed(f"Only proposed: {titles}. Call Agent.accept, or pass allow_runs=True.")
        return turn.answer

    @property
    def proposals(self) -> list[Proposal]:
        """What the model has proposed in the last turn, and waits for you."""
        return open_proposals(self.turns)

    def accept(self, **options: Any) -> Turn:
        """Do exactly what was proposed, and let the model go on. It takes the options of `ask`."""
        return self.ask(acceptance(self.proposals), accept=True, **options)

    def decline(self) -> None:
        """Leave undone what was proposed."""
        if self.conversation:
            decline_proposals(self.conversation.id)
            self.turns = load_turns(self.conversation.id)

    def ask(
        self,
        query: str,
        *,
        run: bool | None = None,
        accept: bool = False,
        images: Iterable[str | Path] = (),
        confirm_images: bool = False,
        on_event: Callable[[TurnEvent], object] | None = None,
        stop: Event | None = None,
    ) -> Turn:
        """One turn, with its tool calls, artifacts and tokens, and its error if it has one.

        `run` allows or forbids analyses, which are otherwise only proposed. With `accept`, the turn begins by doing
        what the last one proposed. `images` go to a remote model only with `confirm_images`. Any thread may set
        `stop`, which serves one turn. What keeps a turn from starting is raised, as an `InputError`.
        """
        if not query.strip() or len(query) > MAX_MESSAGE:
            raise InputError(f"A message must have between 1 and {MAX_MESSAGE:,} characters.")
        profile = resolve_profile(self.settings.model)
        text = without_keys(query.encode(errors="replace").decode().strip(), [require_key(profile)])
        paths = [Path(image).expanduser().absolute() for image in images]
        if paths and not (profile.local or confirm_images):
            raise InputError(
                f"An image would go to {profile.name} with every name it shows. "
                "Confirm that with --send-images, or confirm_images in Python."
            )
        pictures = read_pictures(paths)
        turn = Turn(question=text, images=paths, model=profile.name, trusted=profile.local)
        emit = on_event or (Display() if self.verbose else id)
        limit = Limit(self.settings.timeout_seconds, stop)
        with self._one_turn_at_a_time(accept) as conversation, self._recording(conversation, turn, limit, emit):
            is_allowed = self.settings.allow_runs or conversation.allows_runs
            context = ToolContext(
                out=conversation.folder,
                conversation_id=conversation.id,
                datasets=self.datasets,
                gateway=Gateway(handles=conversation.handles, trusted=profile.local, log=default_log(conversation.id)),
                settings=self.settings,
                stop=limit.stop,
                may_run=True if run is None and is_allowed else run,
                may_change=False,
                registered=self._registered,
                on_progress=lambda line: emit(ToolProgress(text=line)),
            )
            TurnLoop(turn, self.turns, profile, context, self.servers, limit, emit).run(pictures, accept)
        return turn

    def reset(self) -> None:
        """Start a new conversation, on the datasets that the agent was given."""
        self.turns = []
        self.datasets, self._registered = list(self._given), dict(self._given_registered)
        self.conversation: Conversation | None = None

    def resume(self, conversation_id: str) -> None:
        self.conversation, self.turns = load_conversation(conversation_id), load_turns(conversation_id)
        self.datasets = self.conversation.datasets
        self._registered |= {one.id: remembered_options(one.id, one.out) for one in self.datasets}

    def add_dataset(self, source: Source, name: str | None = None) -> Dataset:
        """Take a folder in hand, or its analysis of this name."""
        dataset = _dataset(source, name)
        self._registered[dataset.id] = remembered_options(dataset.id, dataset.out)
        self.datasets[:] = [*(other for other in self.datasets if other.id != dataset.id), dataset]
        return dataset

    def dataset_in_hand(self) -> Dataset:
        """The one that was used last, with the options of any run since."""
        follow_runs(self.datasets, self._registered)
        return self.datasets[-1]

    def save_conversation_history(self, output_path: str | Path, format: str | None = None) -> Path:
        """Write the conversation as `pdf`, `html` or `markdown`; by default, as the file's ending says."""
        from lb_agent.chat.export import export_turns

        return export_turns(self.turns, Path(output_path).expanduser(), format)

    def close(self) -> None:
        """End the processes of its MCP servers."""
        self.servers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _one_turn_at_a_time(self, accept: bool) -> Iterator[Conversation]:
        """One turn at a time. A conversation that has gone on in another window is read again first."""
        if not self._busy.acquire(blocking=False):
            raise InputError("This conversation is still answering. Wait, or stop that turn.")
        try:
            seen = self.proposals
            if self.conversation:
                self.conversation.allows_runs = (stored := load_conversation(self.conversation.id)).allows_runs
                if stored.turn_count != len(self.turns):
                    self.resume(stored.id)
            if accept and not (seen and seen == self.proposals):
                raise InputError(NOTHING_PROPOSED)
            self.conversation = self.conversation or create_conversation(self.datasets)
            self.conversation.datasets = self.datasets
            yield self.conversation
        finally:
            self._busy.release()

    @contextmanager
    def _recording(
        self, conversation: Conversation, turn: Turn, limit: Limit, emit: Callable[[TurnEvent], object]
    ) -> Iterator[None]:
        """Store the turn and send its last event, however it ends."""
        alarm = Timer(limit.seconds, limit.stop.set)  # tools know only the stop flag
        try:
            alarm.start()
            yield
        except errors.AgentError as error:
            advice = _AFTER_FULL_CONTEXT if isinstance(error, errors.ContextFull) else ""
            turn.error = TurnError(kind=type(error).__name__, message=f"{error}{advice}")
        except KeyboardInterrupt:
            turn.error = TurnError(kind=errors.TurnStopped.__name__, message="Stopped.")
            raise
        except BaseException as error:
            turn.error = TurnError(kind=errors.AgentError.__name__, message=f"{type(error).__name__}: {error}")
            raise
        finally:
            alarm.cancel()
            save_turn(conversation, turn)
            self.turns.append(turn)
            emit(TurnEnded(turn=turn))


def run_liquidbiopsy_assistant(query: str, path: Source | list[Source] | None = None, **options: Any) -> str:
    """Answer one message, in a new conversation.

    Args:
        query: The message.
        path: The folder or folders that it is about.
        **options: Those of `Agent`.

    Example:
        >>> run_liquidbiopsy_assistant("Analyse this study", "trial", allow_runs=True)  # doctest: +SKIP
    """
    with Agent(path, **options) as agent:
        return agent.go(query)


def acceptance(proposals: list[Proposal]) -> str:
    """The message of a turn that accepts them."""
    if not proposals:
        raise InputError(NOTHING_PROPOSED)
    return "Run it." if all(one.kind == "run" for one in proposals) else "I accept that."


def _dataset(source: Source, name: str | None) -> Dataset:
    return source if isinstance(source, Dataset) else dataset_at(Path(source).expanduser(), name)
