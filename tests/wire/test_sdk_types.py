"""Requests for every model of the price list, held to the vendors' SDK types and to what Pydantic AI knows of each."""

import json
import re
from contextlib import suppress
from functools import cache

import jsonschema_rs
import pytest
from genai_prices.data import providers as PRICED
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai.profiles.anthropic import anthropic_model_profile
from pydantic_ai.profiles.google import google_model_profile
from pydantic_ai.profiles.openai import openai_model_profile

from studio.domain.messages import Attachment, Call, Message, Text
from studio.domain.problems import Invalid
from studio.domain.providers import VENDORS, Provider, ProviderSpec, Route
from studio.models.request import RequestSetup, build_request
from studio.wire.accepted import LEVELS
from studio.wire.options import add_options
from studio.wire.registry import WIRES
from studio.wire.values import OutputFormat, Prompt, ToolOffer
from tests.support.properties import examples
from tests.support.sdk_types import sdk_faults

MODELS = {each.id: [model.id for model in each.models] for each in PRICED}
PROFILES = {"openai": openai_model_profile, "anthropic": anthropic_model_profile, "google": google_model_profile}
SAMPLING = {"temperature", "top_p", "top_k"}
TEXT = {"type": "string"}
CITY = {"type": "object", "properties": {"city": TEXT}, "required": ["city"]}


def holding(inner, **more):
    return {"type": "object", "properties": {"x": inner}, "required": ["x"], **more}


# Each with a value that fits it.
SCHEMAS = [
    (CITY, {"city": "Oslo"}),
    ({"type": "object", "properties": {}}, {}),
    ({"type": "object", "required": ["answer"]}, {"answer": 1}),
    ({"type": "object", "properties": {"city": TEXT, "day": TEXT}, "required": ["city"]}, {"city": "Oslo"}),
    ({"type": "object", "properties": {"x": {"anyOf": [TEXT, {"type": "null"}], "default": None}}}, {"x": None}),
    (holding({"type": "object", "additionalProperties": {"type": "integer"}}), {"x": {"any": 1}}),
    (holding({"type": "object"}), {"x": {"any": 1}}),
    (holding({"type": "array", "items": CITY, "minItems": 1}), {"x": [{"city": "Oslo"}]}),
    (holding(CITY | {"type": ["object", "null"]}), {"x": {"city": "Oslo"}}),
    (holding({"$ref": "#/$defs/City"}, **{"$defs": {"City": CITY}}), {"x": {"city": "Oslo"}}),
    (holding({"oneOf": [CITY, {"const": "nowhere"}]}), {"x": "nowhere"}),
    (holding({"allOf": [CITY, holding(TEXT)]}), {"x": {"city": "Oslo", "x": ""}}),
    (holding({"type": "array", "items": {"$ref": "#"}}), {"x": [{"x": []}]}),
]
EVERYWHERE = {
    "temperature": [0, 0.7],
    "topP": [0.9],
    "maxOutputTokens": [800],
    "toolChoice": ["auto", "none", "required", {"type": "tool", "toolName": "calendar.list"}],
    "reasoningEffort": LEVELS,
    "serviceTier": ["auto", "flex", "priority"],
}
OPENAI = {
    "parallelToolCalls": [False],
    "logprobs": [True, 3],
    "textVerbosity": ["low"],
    "user": ["u"],
    "metadata": [{"someKey": "v"}],
    "store": [True, False],
    "safetyIdentifier": ["s"],
    "promptCacheKey": ["k"],
    "promptCacheRetention": ["24h"],
    "promptCacheOptions": [{"ttl": "30m"}],
    "strictJsonSchema": [True],
    "forceReasoning": [True],
}
OPTIONS = {
    "chat": OPENAI
    | {
        "seed": [1],
        "stopSequences": [["END"]],
        "presencePenalty": [0.5],
        "frequencyPenalty": [0.5],
        "logitBias": [{"50256": -100}],
        "prediction": [{"type": "content", "content": "Hi"}],
        "systemMessageMode": ["developer"],
    },
    "responses": OPENAI
    | {
        "reasoningSummary": ["auto"],
        "reasoningMode": ["pro"],
        "reasoningContext": ["all_turns"],
        "include": [["reasoning.encrypted_content"]],
        "truncation": ["auto"],
        "maxToolCalls": [3],
        "allowedTools": [{"toolNames": ["calendar.list"]}],
        "contextManagement": [[{"type": "compaction", "compactThreshold": 9000}]],
    },
    "messages": {
        "topK": [5],
        "stopSequences": [["END"]],
        "thinking": [
            *({"type": kind} for kind in ("adaptive", "enabled", "disabled")),
            *({"type": "enabled", "budgetTokens": 2000}, {"budgetTokens": 2000}, {"display": "summarized"}),
        ],
        "reasoning": ["none", "low", "xhigh"],
        "effort": ["low", "max"],
        "taskBudget": [{"type": "tokens", "total": 50_000}],
        "cacheControl": [False, {"type": "ephemeral", "ttl": "1h"}],
        "contextManagement": [{"edits": [{"type": "clear_tool_uses_20250919", "clearToolInputs": True}]}],
        "speed": ["fast"],
        "inferenceGeo": ["us"],
        "fallbacks": ["default", [{"model": "claude-opus-4-8", "maxTokens": 100}]],
        "metadata": [{"userId": "u"}],
        "anthropicBeta": [["some-beta"]],
        "disableParallelToolUse": [True],
        "structuredOutputMode": ["jsonTool", "outputFormat"],
        "sendReasoning": [False],
        "toolStreaming": [True],
    },
    "gemini": {
        "topK": [5],
        "seed": [1],
        "stopSequences": [["END"]],
        "presencePenalty": [0.5],
        "frequencyPenalty": [0.5],
        "logprobs": [True, 3],
        "thinkingConfig": [{"thinkingLevel": "minimal"}, {"thinkingLevel": "XHIGH"}, {"thinkingBudget": 0}],
        "safetySettings": [[{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]],
        "cachedContent": ["cachedContents/1"],
        "labels": [{"some_key": "v"}],
        "mediaResolution": ["MEDIA_RESOLUTION_LOW"],
        "responseModalities": [["TEXT"]],
        "retrievalConfig": [{"latLng": {"latitude": 1, "longitude": 2}}],
        "threshold": ["BLOCK_NONE"],
        "structuredOutputs": [False],
    },
}


def history():
    return [
        Message("user", [Text("What is on?"), Attachment.of("image/png", "aGk=", "")]),
        Message("assistant", [Text("Let me look.")], [Call.read("call_1", "calendar.list", "{}")]),
        Message("tool", [Text("nothing")], call_id="call_1"),
        Message.of("assistant", "Nothing."),
        Message.of("user", "And tomorrow?"),
    ]


@cache
def provider_of(api):
    vendor = WIRES[api].vendor
    return Provider(vendor, VENDORS[vendor].base_url, ProviderSpec(api=api, schemaWithTools=True), (), None)


def sent(api, model, options, prompt=None, messages=None):
    """Raises Invalid where the loader would."""
    prompt = prompt or Prompt()
    route = Route(provider_of(api), model)
    add_options(route, options, VENDORS)
    WIRES[api].check_model(route, prompt)
    return json.loads(build_request(route, RequestSetup(prompt), messages or [Message.of("user", "Hi")], 0).body(False))


@cache
def type_faults(api, text):
    return sdk_faults(api, json.loads(text))


@cache
def profile_of(vendor, model):
    return PROFILES[vendor](model) or {}


def check_openai(body, profile):
    level = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    reasons = level != "none" if level else profile.get("thinking_enabled_by_default")
    if profile.get("openai_supports_reasoning") and reasons:
        assert not body.keys() & {*SAMPLING, "logprobs", "top_logprobs", "logit_bias", "presence_penalty"}
    if level and (levels := profile.get("openai_reasoning_efforts")):
        assert level in levels


def check_anthropic(body, profile):
    thinking = body.get("thinking", {}).get("type")
    level = body.get("output_config", {}).get("effort")
    holds_to_schemas = "format" in body.get("output_config", {}) or any("strict" in t for t in body.get("tools", ()))
    needs = {
        "anthropic_supports_adaptive_thinking": thinking == "adaptive",
        "anthropic_binds_thinking_blocks": "block_binding" in body.get("thinking", {}),
        "anthropic_supports_effort": level,
        "anthropic_supports_xhigh_effort": level == "xhigh",
        "supports_forced_tool_choice": body.get("tool_choice", {}).get("type") in ("any", "tool"),
        "supports_json_schema_output": holds_to_schemas,
    }
    breaks = {
        "anthropic_disallows_sampling_settings": body.keys() & SAMPLING,
        "anthropic_disallows_budget_thinking": thinking == "enabled",
        "thinking_always_enabled": thinking == "disabled",
        "anthropic_disallows_top_effort_when_thinking_disabled": level in ("xhigh", "max")
        and thinking in ("disabled", "between_tools"),
    }
    assert [name for name in needs if needs[name] and not profile.get(name)] == []
    assert [name for name in breaks if breaks[name] and profile.get(name)] == []


def check_google(body, profile):
    level = body.get("generationConfig", {}).get("thinkingConfig", {}).get("thinkingLevel")
    if level and (levels := profile.get("google_thinking_levels")):
        assert level.upper() in levels


def check(api, model, body):
    vendor = WIRES[api].vendor
    {"openai": check_openai, "anthropic": check_anthropic, "google": check_google}[vendor](
        body, profile_of(vendor, model)
    )
    if api == "messages":
        # The SDK has dropped these, which its older models still take.
        body = {key: value for key, value in body.items() if key not in SAMPLING}
    if api != "gemini":
        assert not re.search(r'"calendar\.list"', json.dumps(body))
        body = body | {"model": "any"}
    assert type_faults(api, json.dumps(body)) == [], model


@st.composite
def options_of(draw, api):
    names = draw(st.lists(st.sampled_from([*EVERYWHERE, *OPTIONS[api]]), max_size=6, unique=True))
    return {name: draw(st.sampled_from((EVERYWHERE | OPTIONS[api])[name])) for name in names}


SCHEMA = st.sampled_from([schema for schema, _ in SCHEMAS])
TOOL = st.builds(ToolOffer, st.just("calendar.list"), st.just(""), SCHEMA, st.booleans())
PROMPT = st.builds(Prompt, st.just("Help."), st.lists(TOOL, max_size=1), st.none() | st.builds(OutputFormat, SCHEMA))


@pytest.mark.parametrize("api", WIRES)
@examples(15)
@given(data=st.data(), prompt=PROMPT)
def test_a_request_is_valid_or_is_refused_beforehand(api, data, prompt):
    options = data.draw(options_of(api))
    messages = history()
    for model in MODELS[WIRES[api].vendor]:
        with suppress(Invalid):
            check(api, model, sent(api, model, options, prompt, messages))


@pytest.mark.parametrize("api", WIRES)
def test_no_model_is_refused_without_options_and_each_gets_only_levels_that_it_has(api):
    prompt = Prompt("Help.", [ToolOffer("calendar.list", "", CITY)], OutputFormat(CITY))
    for model in MODELS[WIRES[api].vendor]:
        check(api, model, sent(api, model, {}, prompt, history()))
        check(api, model, sent(api, model, {"temperature": 0}))
        for level in LEVELS:
            with suppress(Invalid):
                check(api, model, sent(api, model, {"temperature": 0, "reasoningEffort": level}))


@pytest.mark.parametrize(
    ("api", "models"),
    [
        ("chat", ["gpt-5.4"]),
        ("responses", ["gpt-5.4"]),
        ("messages", ["claude-opus-4-6", "claude-opus-5-6"]),
        ("gemini", ["gemini-4-neon"]),
    ],
)
def test_each_option_of_the_manual_reaches_some_model(api, models):
    prompt = Prompt("Help.", [ToolOffer("calendar.list", "", CITY)], OutputFormat(CITY))
    refused = []
    for name, values in (EVERYWHERE | OPTIONS[api]).items():
        for value in values:
            bodies = {}
            for model in models:
                with suppress(Invalid):
                    bodies[model] = sent(api, model, {name: value}, prompt)
            refused += [] if bodies else [value]
            for model, body in bodies.items():
                check(api, model, body)
    assert refused == (["flex"] if api == "messages" else [])


@pytest.mark.parametrize(
    ("api", "change", "fault"),
    [
        ("messages", {"thinking": {"block_binding": None}}, "thinking.type is missing"),
        ("responses", {"reasoning": {"efort": "low"}}, "reasoning.efort is unknown"),
        ("chat", {"reasoning_effort": "huge"}, "cannot be 'huge'"),
        ("gemini", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "max"}}}, "max"),
        ("gemini", {"generationConfig": {"heat": 1}}, "heat"),
    ],
)
def test_the_types_catch_a_malformed_request(api, change, fault):
    assert fault in " ".join(sdk_faults(api, sent(api, "some-model", {}) | change))


@pytest.mark.parametrize(("schema", "value"), SCHEMAS)
def test_a_schema_keeps_its_meaning(schema, value):
    body = sent("messages", "claude-sonnet-5", {}, Prompt(output=OutputFormat(schema)))
    if "output_config" in body:
        assert jsonschema_rs.is_valid(body["output_config"]["format"]["schema"], value)
    else:
        assert json.loads(body["system"][-1]["text"].splitlines()[-1]) == schema
    strict = Prompt(tools=[ToolOffer("a", "", schema, strict=True)])
    for api, model, key in [("messages", "claude-sonnet-5", "input_schema"), ("responses", "gpt-5.5", "parameters")]:
        with suppress(Invalid):
            closed = sent(api, model, {}, strict)["tools"][0][key]
            assert jsonschema_rs.is_valid(closed, value)
            text = json.dumps(closed)
            assert text.count('"additionalProperties": false') == text.count('"object"')


@pytest.mark.parametrize(
    ("api", "model", "level", "words"),
    [
        ("responses", "gpt-5-mini", "none", '"effort": "minimal"'),
        ("responses", "gpt-5.5", "minimal", '"effort": "low"'),
        ("responses", "gpt-6-astra", "max", '"effort": "max"'),
        ("chat", "gpt-6-astra", "max", '"reasoning_effort": "xhigh"'),
        ("chat", "gpt-5.4", "none", '"temperature": 0'),
        ("chat", "gpt-4.1", "none", '"temperature": 0'),
        ("chat", "qwen3", "minimal", '"temperature": 0, "reasoning_effort": "minimal"'),
        ("messages", "claude-sonnet-4-6", "xhigh", '"effort": "max"'),
        ("messages", "claude-sonnet-5-5", "none", '"thinking": {"type": "between_tools"}'),
        ("gemini", "gemini-4-neon", "xhigh", '"thinkingLevel": "xhigh"'),
        ("gemini", "gemini-4-argon", "xhigh", '"thinkingLevel": "high"'),
        ("gemini", "gemini-3-pro-preview", "none", '"thinkingLevel": "low"'),
        ("gemini", "gemini-2.5-pro", "none", '"thinkingBudget": 128'),
        ("gemini", "gemini-2.5-flash", "none", '"thinkingBudget": 0'),
    ],
)
def test_a_level_becomes_the_nearest_that_the_model_has(api, model, level, words):
    assert words in json.dumps(sent(api, model, {"temperature": 0, "reasoningEffort": level}))


def test_a_claude_that_is_not_known_gets_no_thinking_unasked():
    assert sent("messages", "claude-opus-9", {}).keys() == {"model", "max_tokens", "messages"}
