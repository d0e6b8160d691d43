"""Options as the AI SDK spells them for OpenAI, and strict schemas."""

import pytest

from studio.domain.problems import Invalid
from studio.domain.providers import Provider, ProviderSpec
from studio.wire.options import wire_options
from studio.wire.registry import WIRES
from studio.wire.values import Prompt
from tests.support.model_server import say
from tests.support.project import ANSWER, CITY


def sent(name, api, options):
    provider = Provider(name, "http://127.0.0.1/v1", ProviderSpec(api=api), (), None)
    fields = wire_options({"providerOptions": {name: options}}, provider, [name])
    return WIRES[api].write_head(fields, Prompt())[0]


@pytest.mark.parametrize(
    ("api", "options", "fields"),
    [
        ("chat", {"promptCacheOptions": {"ttl": "30m"}}, {"prompt_cache_options": {"ttl": "30m"}}),
        ("chat", {"logprobs": 3, "forceReasoning": True}, {"logprobs": True, "top_logprobs": 3}),
        ("responses", {"store": True, "reasoningMode": "pro"}, {"store": True, "reasoning": {"mode": "pro"}}),
        (
            "responses",
            {"contextManagement": [{"type": "compaction", "compactThreshold": 9}], "strictJsonSchema": False},
            {"context_management": [{"type": "compaction", "compact_threshold": 9}], "store": False},
        ),
    ],
)
def test_openais_options_are_sent(api, options, fields):
    assert {key: value for key, value in sent("openai", api, options).items() if key != "include"} == fields


@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("ollama", {"numCtx": 8192}, "OLLAMA_CONTEXT_LENGTH"),
        ("ollama", {"options": {"num_ctx": 8192}}, "Modelfile"),
        ("google", {"safetySettings": []}, "`api: chat`"),
        ("anthropic", {"cacheControl": {"type": "ephemeral"}}, "`api: chat`"),
        ("anthropic", {"strictJsonSchema": True}, "`api: chat`"),
    ],
)
def test_what_a_compatible_endpoint_would_ignore_is_refused_with_the_remedy(name, options, remedy):
    with pytest.raises(Invalid, match=remedy):
        sent(name, "chat", options)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"strictJsonSchema": True}, 3)])
def test_one_tool_or_every_schema_can_be_strict(project, server, api, options, count):
    project.use_server(server, api=api, schemaWithTools=True)
    tools = {"get_weather": {"inputSchema": CITY, "strict": True}, "get_time": {}}
    defaults = {"providerOptions": {"lab": options}}
    project.suite(agent={"tools": tools, "structuredOutput": ANSWER, "defaultOptions": defaults})
    project.fixture({"input": "Hi", "gates": ["noLoops"]})
    server.queue = [say('{"answer": "Hi"}')]
    project.run()
    body = str(server.requests[0].body)
    assert (body.count("'strict': True"), "strict_json_schema" in body) == (count, False)
