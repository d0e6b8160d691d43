"""Vertex AI and Bedrock are refused. No test here lets a packet or a name look-up leave the machine."""

import shutil

import pytest

from tests.session.test_observed_agents import FIXTURE, NODE_AGENT, both_kinds, use_agent

HOSTS = {"vertex": "us-central1-aiplatform.googleapis.com", "bedrock": "bedrock-runtime.eu-west-1.amazonaws.com"}
# The event alone is raised.
PYTHON = """
    try:
        sys.audit("socket.getaddrinfo", "HOST", 443, 0, 0, 0)
    except OSError:
        said = "refused"
"""
# Its own look-up finds nothing.
NODE = """
import net from "node:net";
try {
  net.connect({ host: "HOST", port: 443, lookup: (host, options, done) => done(new Error()) }).on("error", () => {});
} catch {}
"""


@both_kinds
@pytest.mark.parametrize("cloud", HOSTS)
def test_a_cloud_is_refused_unless_it_is_passed_through(lab, kind, cloud):
    body = PYTHON.replace("HOST", HOSTS[cloud])
    use_agent(lab, kind, body)
    assert f"list `{cloud}` in `passthrough`" in lab.error()["message"]
    use_agent(lab, kind, body, passthrough=[cloud])
    result = lab.result()
    assert (result["verdict"], result["turns"][0]["output"]) == ("passed", "done")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_is_refused_too(lab):
    request = NODE_AGENT[NODE_AGENT.index("await fetch") : NODE_AGENT.index("console.log")]
    lab.write("agent.mjs", NODE.replace("HOST", HOSTS["vertex"]) + request + 'console.log(\'{"output": "done"}\')')
    lab.agent = {"provider": "lab", "command": ["node", "agent.mjs"]}
    lab.fixture(FIXTURE)
    lab.suite()
    assert "list `vertex` in `passthrough`" in lab.error()["message"]
    lab.suite(agent={"passthrough": ["vertex"]})
    assert lab.result()["verdict"] == "passed"
