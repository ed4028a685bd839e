"""Opt in with `LLAMA_GGUF=smol.gguf pytest -m llama`, with llama-server on the PATH. make_gguf.py writes the model."""

import os
import socket
import subprocess
import time

import pytest

from lb_agent import Agent
from lb_agent.chat.errors import ContextFull
from lb_agent.chat.models.client import probe_model
from lb_agent.chat.settings import ModelProfile

pytestmark = pytest.mark.llama


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t 1 -np 1 -c 2048 --temp 0 --jinja --offline".split()
    command = ["llama-server", "-m", os.environ["LLAMA_GGUF"], *options]
    log = tmp_path_factory.mktemp("llama") / "server.log"  # a pipe would fill, and stop the server
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while "listening on" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
            assert "failed to parse grammar" not in log.read_text()  # some builds then go on without one
        finally:
            server.kill()


@pytest.mark.parametrize(("protocol", "path"), [("anthropic", ""), ("openai", "/v1"), ("responses", "/v1")])
def test_a_real_model_calls_a_tool(address, protocol, path):
    profile = ModelProfile(name="smol", model="smol", url=address + path, protocol=protocol, local=True)
    assert probe_model(profile).calls_tools

    agent = Agent(llm=profile, max_tokens=64, max_iterations=2)
    with pytest.raises(ContextFull):
        agent.go("All the tools do not fit")
    agent.settings.tools = ["list_skills"]
    turn = agent.ask("Call list_skills with the query haemolysis")
    assert (turn.tools[0].name, turn.tools[0].result.failure) == ("list_skills", None)
    assert turn.steps[1].text or turn.steps[1].tools, "the server took the result, and the model went on"
