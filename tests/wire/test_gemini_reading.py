"""Replies, streams and requests of generateContent, in the many shapes that they take."""

import json

import pytest

from studio.domain.messages import Message
from studio.domain.providers import Provider, ProviderSpec, Route
from studio.models.request import RequestSetup, build_request
from studio.models.transport import Transport
from studio.wire.options import wire_options
from studio.wire.registry import WIRES
from studio.wire.values import BadReply, OutputFormat, Prompt, ToolOffer
from tests.support.gemini_server import SIGNATURE, GeminiServer, chunk, function_call, reply

GEMINI = WIRES["gemini"]


def joined(*events):
    reader = GEMINI.stream_reader()
    for event in events:
        reader.add(event)
    return reader.body()


def provider(url="http://127.0.0.1/v1beta"):
    return Provider("lab", url, ProviderSpec(api="gemini", headers={}), (), None)


def written(options, prompt, model="gemini-3-flash"):
    route = Route(provider(), model, wire_options(options, provider(), ["google"]))
    return json.loads(build_request(route, RequestSetup(prompt), [Message.of("user", "Hi")], 0).body(False))


@pytest.mark.parametrize(
    ("body", "finish"),
    [
        (reply({"text": "Hi"}), "reply"),
        (chunk({"text": "Hi"}), "reply"),
        ({"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}, "truncated"),
        (reply({"text": "Hi"}, finish="CONTINUATION"), "truncated"),
        (reply({"text": "Hi"}, finish="NOT_YET_INVENTED"), "unfinished"),
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "unfinished"),
        ({"candidates": [{"content": {}, "finishReason": "RECITATION"}]}, "filtered"),
        ({"candidates": [{"finishReason": "MODEL_ARMOR"}]}, "filtered"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "filtered"),
    ],
)
def test_only_a_good_reason_is_a_whole_reply(body, finish):
    assert GEMINI.read_reply(body).finish == finish


@pytest.mark.parametrize("body", [{}, {"candidates": []}, {"candidates": [{}]}, {"promptFeedback": {}}])
def test_a_body_with_no_outcome_is_no_reply(body):
    with pytest.raises(BadReply):
        GEMINI.read_reply(body)


def test_thinking_is_output_and_what_tools_fetched_is_input():
    body = reply({"text": "Hi"})
    body["usageMetadata"] = body["usageMetadata"] | {"toolUsePromptTokenCount": 500, "cachedContentTokenCount": 800}
    read = GEMINI.read_reply(body)
    assert (read.input_tokens, read.output_tokens, read.cached_tokens) == (1500, 100, 800)


def test_a_stream_keeps_each_signature_on_its_part():
    code = {"executableCode": {"language": "PYTHON", "code": "1"}}
    signed = {"text": "", "thoughtSignature": SIGNATURE}
    thoughts = [chunk({"text": text, "thought": True}) for text in ("Let me ", "see.")]
    body = joined(*thoughts, chunk(code), chunk({"text": "It is "}), chunk({"text": "1."}), reply(signed))
    message = GEMINI.read_reply(body).message
    assert (message.thinking, message.text, message.foreign_kinds) == ("Let me see.", "It is 1.", ["executableCode"])
    (content,) = GEMINI.write_message(message, verbatim=True)
    assert content["parts"] == [{"text": "Let me see.", "thought": True}, code, {"text": "It is 1."}, signed]


def test_streamed_arguments_are_put_together():
    def more(path, **value):
        return chunk({"functionCall": {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}})

    events = [
        chunk({"functionCall": {"name": "look"}, "thoughtSignature": SIGNATURE}),
        chunk({"functionCall": {"name": "book", "willContinue": True}}),
        more("$.legs[0].to", stringValue="Os", willContinue=True),
        more("$.legs[0].to", stringValue="lo"),
        more("$.legs[1].seats", numberValue=0),
        more("$['a.b']", boolValue=False),
        more("$.note", nullValue="NULL_VALUE"),
        reply({"functionCall": {}}),
    ]
    body = joined(*events)
    assert [(call.name, call.args) for call in GEMINI.read_reply(body).message.calls] == [
        ("look", {}),
        ("book", {"legs": [{"to": "Oslo"}, {"seats": 0}], "a.b": False, "note": None}),
    ]
    again = [json.loads(line[6:]) for line in GEMINI.write_stream(body).splitlines() if line]
    assert again == events


def test_a_streams_last_count_of_tokens_holds():
    early = chunk({"text": "Hi"}) | {"usageMetadata": {"promptTokenCount": 9, "cachedContentTokenCount": 5}}
    read = GEMINI.read_reply(joined(early, reply(), {"usageMetadata": {"trafficType": "ON_DEMAND"}}))
    assert (read.input_tokens, read.output_tokens, read.cached_tokens) == (1000, 100, 0)


def test_a_blocked_prompt_ends_a_stream():
    assert GEMINI.read_reply(joined({"promptFeedback": {"blockReason": "SAFETY"}})).finish == "filtered"


def test_a_stream_that_breaks_off_is_no_reply():
    with pytest.raises(BadReply, match="ended before"):
        joined(chunk({"text": "It is"}))
    with pytest.raises(BadReply) as raised:
        joined(chunk({"text": "It is"}), {"error": {"code": 503, "message": "overloaded"}})
    assert raised.value.status == 503


async def test_a_provider_streams_at_an_address_with_a_query():
    with GeminiServer() as server:
        server.replies = [reply({"text": "Hmm.", "thought": True}, {"text": "It is snowing."})]
        lab = provider(f"{server.url}?team=a")
        request = build_request(Route(lab, "models/small"), RequestSetup(Prompt()), [Message.of("user", "Hi")], 0)
        transport = Transport(lab)
        heard = []
        body = await transport.send(request, heard.append)
        await transport.close()
    path, _, query = server.requests[0].path.partition("?")
    assert path == "/v1/models/small:streamGenerateContent"
    assert sorted(query.split("&")) == ["alt=sse", "team=a"]
    assert heard == ["It i", "s sn", "owin", "g."]
    assert request.read(body).message.text == "It is snowing."


def test_the_apis_own_schemas_become_json_schema():
    tags = {"type": "ARRAY", "items": {"type": "STRING", "enum": ["A"], "nullable": True}, "max_items": "2"}
    parameters = {"type": "OBJECT", "properties": {"my_tags": tags}, "propertyOrdering": ["my_tags"]}
    tools = [{"functionDeclarations": [{"name": "tag", "parameters": parameters}], "code_execution": {}}]
    request = GEMINI.read_request({"tools": tools}, [])
    items = {"type": ["string", "null"], "enum": ["A", None]}
    properties = {"my_tags": {"type": "array", "items": items, "maxItems": 2}}
    assert request.prompt.tools[0].parameters == {"type": "object", "properties": properties}
    assert request.hosted_tools == ["codeExecution"]


def test_results_find_their_calls_by_id_or_else_by_name():
    calls = [function_call("a", "random1"), function_call("a", "random2"), function_call("b")]
    answers = [{"name": "b"}, {"name": "a", "id": "random2"}, {"name": "a", "id": "random1"}]
    results = {"parts": [{"functionResponse": each} for each in answers]}
    history = GEMINI.history_of({"contents": [{"role": "model", "parts": calls}, results]}, {})
    asked, *answered = GEMINI.read_messages(history)
    assert len({call.id for call in asked.calls}) == 3
    assert [each.call_id for each in answered] == [call.id for call in reversed(asked.calls)]


def test_a_strict_tool_has_its_calls_validated():
    body = written({}, Prompt(tools=[ToolOffer("a", "", {"type": "object"}, strict=True)]))
    assert body["toolConfig"] == {"functionCallingConfig": {"mode": "VALIDATED"}}


def test_an_output_schema_has_no_const():
    body = written({}, Prompt(output=OutputFormat({"properties": {"const": {"const": 1}}})))
    assert body["generationConfig"]["responseJsonSchema"] == {"properties": {"const": {"enum": [1]}}}


@pytest.mark.parametrize(
    ("model", "thinking"), [("gemini-3-pro", {"thinkingLevel": "low"}), ("gemini-2.5-pro", {"thinkingBudget": 1024})]
)
def test_openais_options_are_translated(model, thinking):
    choice = {"type": "function", "function": {"name": "a"}}
    options = {"reasoning_effort": "low", "stop": "END", "max_completion_tokens": 9, "tool_choice": choice}
    body = written(options | {"parallel_tool_calls": True}, Prompt(tools=[ToolOffer("a", "", {})]), model)
    assert body["generationConfig"] == {"stopSequences": ["END"], "maxOutputTokens": 9, "thinkingConfig": thinking}
    assert body["toolConfig"] == {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a"]}}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (chunk(finishReason="MALFORMED_FUNCTION_CALL", finishMessage="f("), "MALFORMED_FUNCTION_CALL: f("),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "the prompt was blocked for SAFETY"),
    ],
)
def test_a_reply_that_is_not_whole_says_why(body, reason):
    assert WIRES["gemini"].read_reply(body).finish_reason == reason


@pytest.mark.parametrize(
    ("grounding", "usage", "is_dearer"),
    [
        ({"webSearchQueries": ["Oslo"]}, {}, True),
        ({"groundingChunks": [{"maps": {"title": "Oslo"}}]}, {}, True),
        ({}, {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 9}]}, True),
        ({}, {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 9}]}, True),
        ({"groundingChunks": [{"web": {}}]}, {"promptTokensDetails": [{"modality": "IMAGE", "tokenCount": 9}]}, False),
    ],
)
def test_charges_beyond_plain_tokens_are_noted(grounding, usage, is_dearer):
    body = chunk({"text": "Hi"}, groundingMetadata=grounding) | {"usageMetadata": usage}
    assert WIRES["gemini"].read_reply(body).has_other_charges == is_dearer
