"""Schemathesis against the OpenAPI schema. Set API_EXAMPLES for a longer run."""

import os
import socket
import subprocess
from collections import Counter
from urllib.parse import quote

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from running_ui import ask, new_session
from schemathesis import GenerationMode

from lb_agent.chat.models.client import ProbeResult

pytestmark = pytest.mark.xdist_group("analysed")
EXAMPLES = int(os.environ.get("API_EXAMPLES", 6))


@pytest.fixture
def sealed(client, monkeypatch):
    """No generated request can reach a host or start a program of ours: a worker is `true`, which does nothing."""
    attempts, start = [], subprocess.Popen

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise AssertionError("the seal was touched")

    def idle_worker(*_, **pipes):
        return start(["true"], stdin=subprocess.PIPE, start_new_session=True, **pipes)

    ask(client, "GET", "/api/activity")  # Dagster's imports ask the system about itself
    for owner, name in ((socket.socket, "connect"), (socket.socket, "connect_ex"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setattr(subprocess.Popen, "__init__", only_true(subprocess.Popen.__init__, refuse))
    for module in ("web.backend.worker", "drivers.launcher"):
        monkeypatch.setattr(f"lb_agent.{module}.start_module", idle_worker)
    unasked = ProbeResult(profile="", calls_tools=False, detail="")
    monkeypatch.setattr("lb_agent.web.routes.models.probe_model", lambda _: unasked)
    yield
    assert attempts == []


def only_true(start, refuse):
    return lambda process, command, **options: (start if command == ["true"] else refuse)(process, command, **options)


def confined(value, root, is_path=False):
    """Every generated path, and every option that might be one, is moved below `root`."""
    if isinstance(value, dict):
        return {name: confined(one, root, is_path or name in ("path", "out", "options")) for name, one in value.items()}
    if isinstance(value, list):
        return [confined(one, root, is_path) for one in value]
    if is_path and isinstance(value, str) and (value[:1] in "/~" or ".." in value):
        return f"{root}/{value.replace('..', '_')}"
    return value


def test_no_generated_request_gets_a_5xx(client, analysed, analysed_once, sealed, tmp_path):
    (source,), statuses = ask(client, "GET", f"{analysed}/sources"), Counter()
    draft = ask(client, "POST", "/api/skills/drafts", {"key": "cohort-design", "reason": "r", "additions": ["More."]})
    ask(client, "POST", "/api/llm/config", {"name": "none", "model": "m", "url": "http://127.0.0.1:1"})
    real = {"selector": "study", "source": source["id"], "sample_id": "003", "sample": "003", "sort": "label"}
    real |= {"key": "cohort-design", "draft_id": draft["id"], "tool_key": "cnvkit", "figure": "projections"}
    real |= {"path": "samples.tsv", "task_key": "analyse"}
    operations = [found.ok() for found in schemathesis.openapi.from_dict(client.app.openapi()).get_all_operations()]

    def exercise(operation):
        changes_it = operation.method != "get" and "{session_id}" in operation.path
        session = new_session(client, analysed_once / "study", out=str(tmp_path / "out")) if changes_it else analysed

        # Half of the requests name what exists, so that they get past the first 404.
        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(st.one_of(*(operation.as_strategy(mode) for mode in GenerationMode)), st.booleans())
        def check(case, is_made_up):
            known = {} if is_made_up else real
            known = known | {"session_id": session.rpartition("/")[2]}
            case.path_parameters = {
                name: quote(known[name]) if name in known else one for name, one in (case.path_parameters or {}).items()
            }
            if isinstance(case.query, dict):
                case.query = {name: known.get(name, one) for name, one in confined(case.query, tmp_path).items()}
            case.body = confined(case.body, tmp_path)
            sent = case.as_transport_kwargs(base_url=str(client.base_url))
            parts = {name: sent[name] for name in ("params", "json", "data", "files", "headers") if sent.get(name)}
            if isinstance(parts.get("data"), bytes | str):
                parts["content"] = parts.pop("data")
            response = client.request(sent["method"], sent["url"], **parts)
            statuses[response.status_code] += 1
            assert response.status_code < 500
            assert response.is_success or response.json()["detail"]

        check()

    for operation in sorted(operations, key=lambda one: one.method == "delete"):
        exercise(operation)
    print(len(operations), "operations:", dict(statuses))
    assert statuses[200] > len(operations) and statuses[422] > len(operations) / 4
