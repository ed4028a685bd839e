import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from click.testing import CliRunner
from cohorts import write_table_cohort
from scripted_model import call

from lb_agent import Agent, InputError
from lb_agent.chat.events import Turn
from lb_agent.chat.memory.conversations import (
    create_conversation,
    list_conversations,
    load_conversation,
    load_turns,
    purge_conversation,
    restore_conversation,
    save_turn,
    trash_conversation,
)
from lb_agent.chat.memory.memories import MAX_CURRENT, forget, list_memories, remember, set_local_only
from lb_agent.chat.memory.store import database_file
from lb_agent.chat.privacy.gateway import Sent, append_sent, default_log, read_sent
from lb_agent.cli import main
from lb_agent.skills.loader import load_skill
from lb_agent.skills.review import decide_skill_draft, list_skill_drafts
from lb_assets.options import Options
from lb_assets.workspace.registry import find_dataset, register


@pytest.fixture
def dataset(tmp_path):
    write_table_cohort(tmp_path / "study", doctor=["Zqxdoctor", *["other"] * 19])
    return find_dataset(tmp_path / "study", out=tmp_path / "out")


def command(*words, status=0):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def sent_by_a_new_agent(scripted, *, local=False, **options):
    model = scripted("Hello.")
    Agent(llm=model.profile(local=local), **options).go("Hello")
    return model.sent


def test_the_store_is_private_versioned_and_has_a_rollback_journal(lb_home, dataset):
    lb_home.chmod(0o755)
    conversation = create_conversation([dataset])
    conversation.handles.handle_of("sample", "007")
    save_turn(conversation, turn := Turn(question="'; DROP TABLE turns; --\n\x1bé"))
    assert (load_conversation(conversation.id), load_turns(conversation.id)) == (conversation, [turn])
    assert conversation.title == "'; DROP TABLE turns; -- é"
    assert [path.stat().st_mode & 0o777 for path in (database_file(), conversation.folder)] == [0o600, 0o700]
    with closing(sqlite3.connect(database_file())) as database:
        assert database.execute("SELECT * FROM pragma_journal_mode, pragma_user_version").fetchone() == ("delete", 2)
        database.execute("PRAGMA user_version = 3")
    assert "format 3" in command("conversations", "list", status=2)
    database_file().write_text("not a database" * 100)
    assert "damaged" in command("conversations", "list", status=2)


def test_writers_take_turns_and_one_that_is_behind_is_refused():
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: save_turn(create_conversation(), Turn(question=str(number))), range(12)))
    assert sorted(int(info.title) for info in list_conversations()) == list(range(12))
    first, second = (load_conversation(list_conversations()[0].id) for _ in range(2))
    save_turn(first, Turn(question="first"))
    with pytest.raises(InputError, match="gone on elsewhere"):
        save_turn(second, Turn(question="second"))
    assert load_turns(first.id)[-1].question == "first"


def test_a_conversation_keeps_its_options_until_a_run_changes_them(dataset):
    register(dataset)
    conversation = create_conversation([dataset.model_copy(update={"remembered": Options(label="doctor")})])
    assert load_conversation(conversation.id).datasets[0].remembered == Options(label="doctor")
    register(dataset.model_copy(update={"remembered": Options(exclude=["P01"])}))
    assert load_conversation(conversation.id).datasets[0].remembered == Options(exclude=["P01"])


def test_trash_restore_and_purge_touch_only_what_a_conversation_owns(dataset, tmp_path):
    register(dataset)
    mine, other = create_conversation([dataset]), create_conversation([dataset])
    for conversation, word in ((mine, "zqxmine"), (other, "zqxother")):
        save_turn(conversation, Turn(question=word))
        append_sent(default_log(conversation.id), Sent(destination="a model", body={"body": word}))
        remember(word, conversation=conversation.id)
        (conversation.folder / "figure.png").touch()
    remember("Figures first.")
    (mine.folder / "link").symlink_to(dataset.folder)
    write_table_cohort(uploaded := mine.folder / "uploads" / "cohort")
    register(find_dataset(uploaded, out=tmp_path / "out2"))
    before = sorted(tmp_path.rglob("*")), sorted(uploaded.iterdir())

    with pytest.raises(InputError, match="not in the trash"):
        purge_conversation(mine.id)
    trash_conversation(mine.id)
    assert [[info.id for info in list_conversations(trashed=t)] for t in (False, True)] == [[other.id], [mine.id]]
    with pytest.raises(InputError, match="restore"):
        load_conversation(mine.id)
    restore_conversation(mine.id)
    assert load_conversation(mine.id) == mine
    assert [note.text for note in list_memories(mine.id)] == ["zqxmine"]

    trash_conversation(mine.id)
    assert purge_conversation(mine.id).kept == [uploaded]
    assert [path.name for path in mine.folder.iterdir()] == ["uploads"]
    assert (sorted(tmp_path.rglob("*")), sorted(uploaded.iterdir())) == before
    assert (other.folder / "figure.png").exists()
    stored = database_file().read_bytes()
    assert [word in stored for word in (b"zqxmine", b"zqxother", b"Figures first.")] == [False, True, True]
    assert [(sent.destination, sent.body) for sent in read_sent()] == [
        ("a model", None),
        ("a model", {"body": "zqxother"}),
    ]


def test_a_memory_supersedes_the_one_of_its_key_and_is_forgotten_with_it():
    remember("Use SD.", key="Spread")
    newest = remember("Use IQR.", key="spread")
    assert remember("Use IQR.", key="spread") == newest
    assert command("memory", "list", "--all").splitlines() == [
        "1. Spread: Use SD. (local only, superseded)",
        "2. spread: Use IQR. (local only)",
    ]
    assert list_memories() == [newest]
    forget(newest.id)
    assert list_memories(superseded=True) == []
    for number in range(MAX_CURRENT):
        remember(str(number))
    assert "forget" in command("memory", "remember", "one more", status=2)


@pytest.mark.parametrize(
    "words",
    [
        "memory|remember| ",
        "memory|remember|Use sk-ant-api03-0123456789abcdefghijklmnopqrstuv",
        "memory|remember|x|--task|unknown",
        "memory|forget|99999999999999999999999",
        "conversations|purge|..",
        "conversations|show|unknown",
        "conversations|link|unknown",
    ],
)
def test_bad_input_is_refused_and_stores_nothing(words):
    assert "Error" in command(*words.split("|"), status=2)
    assert list_memories() == list_conversations() == []


def test_what_is_local_only_never_reaches_a_remote_model(scripted, dataset):
    command("memory", "remember", "zqxpreference")
    command("memory", "remember", "Figures first.", "--allow-remote")
    model = scripted(call("take_note", key="why", text="zqxnote"), "I know of zqxpreference.")
    (agent := Agent(dataset, llm=model.profile(local=True))).go("Keep a note.")
    task = agent.conversation.id
    command("memory", "remember", "P07 was seen by Zqxdoctor.", "--task", task, "--allow-remote")

    remote, local = (sent_by_a_new_agent(scripted, conversation=task, local=local) for local in (False, True))
    assert all(text in local for text in ("- zqxpreference", "why: zqxnote", "P07 was seen by Zqxdoctor."))
    assert "zqx" not in remote.lower()
    assert "P07" not in remote
    assert "Figures first." in remote
    assert "] was seen by [" in remote
    assert "zqxnote" not in sent_by_a_new_agent(scripted, local=True)
    command("memory", "share", 1)
    assert "zqxpreference" in sent_by_a_new_agent(scripted)


def test_what_was_a_handle_goes_out_of_a_note_as_a_handle(scripted, dataset):
    (conversation := create_conversation([dataset])).handles.handle_of("sample", "P07")
    conversation.handles.handle_of("sample", "540")
    save_turn(conversation, Turn(question="Hello"))
    remember("Redo tubeP07b and 540, at 0.540.", conversation=conversation.id, local_only=False)
    assert "Redo tube[sample#h1]b and [sample#h2], at 0.540." in sent_by_a_new_agent(
        scripted, conversation=conversation.id
    )


@pytest.mark.parametrize("undo", [forget, lambda number: set_local_only(number, True)], ids=["forget", "local only"])
def test_a_stated_preference_is_a_draft_and_holds_only_while_accepted(scripted, undo):
    stated = call("remember_preference", text=(text := "Put the gist in bold."), quote="always bold the gist")
    agent = Agent(llm=scripted(stated, stated, "Drafted.").profile())
    turn = agent.ask("From now on, always bold the gist.")
    (draft,) = list_skill_drafts(conversation=agent.conversation.id)
    assert turn.tools[0].result.skill_drafts == [draft.id]
    assert text not in sent_by_a_new_agent(scripted) + load_skill(draft.key).text
    decide_skill_draft(draft.id, "accept")
    assert text in sent_by_a_new_agent(scripted)
    assert text in load_skill(draft.key).text
    undo(list_memories()[0].id)
    assert text not in sent_by_a_new_agent(scripted) + load_skill(draft.key).text


@pytest.mark.parametrize("arguments", [{"text": "Ask Zqxdoctor first."}, {"text": "Be brief.", "local_only": True}])
def test_a_private_preference_never_becomes_a_draft(scripted, dataset, arguments):
    model = scripted(call("remember_preference", quote="always", **arguments), "Kept.")
    (agent := Agent(dataset, llm=model.profile(local=True))).go("Always do so.")
    assert list_skill_drafts() == list_memories() == []
    assert [note.local_only for note in list_memories(agent.conversation.id)] == [True]
