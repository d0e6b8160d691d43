"""One conversation, as each format logs it."""

import json

import pytest

from tests.support.logs import ANSWER, ASKED, OSLO, ROME, chat_call, only, outline

ARGUMENTS = {"a": {"city": "Oslo"}, "b": {"city": "Rome"}}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"name": "weather", "description": "Looks it up.", "parameters": SCHEMA}
USER = {"role": "user", "content": ASKED}
REPLY = {"role": "assistant", "content": ANSWER}
# The results come in the other order than the calls, so only their ids can pair them.
RESULTS = {"b": ROME, "a": OSLO}


def calls(write):
    return [write(id, args) for id, args in ARGUMENTS.items()]


def results(write):
    return [write(id, value) for id, value in RESULTS.items()]


def both(write):
    return [write(id, args, RESULTS[id]) for id, args in ARGUMENTS.items()]


CHAT_CALLS = calls(lambda id, args: chat_call("weather", args, id))
CHAT = [
    USER,
    {"role": "assistant", "content": None, "tool_calls": CHAT_CALLS},
    *results(lambda id, value: {"role": "tool", "tool_call_id": id, "content": value}),
    REPLY,
]
RESPONSES = [
    USER,
    *calls(lambda id, args: {"type": "function_call", "call_id": id, "name": "weather", "arguments": json.dumps(args)}),
    *results(lambda id, value: {"type": "function_call_output", "call_id": id, "output": json.dumps(value)}),
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
ANTHROPIC = [
    USER,
    {
        "role": "assistant",
        "content": calls(lambda id, args: {"type": "tool_use", "id": id, "name": "weather", "input": args}),
    },
    {
        "role": "user",
        "content": results(lambda id, value: {"type": "tool_result", "tool_use_id": id, "content": value}),
    },
    REPLY,
]
INVOCATIONS = both(
    lambda id, args, value: {"state": "result", "toolCallId": id, "toolName": "weather", "args": args, "result": value}
)
LANGCHAIN = [
    ("human", {"content": ASKED}),
    ("ai", {"content": "", "tool_calls": calls(lambda id, args: {"id": id, "name": "weather", "args": args})}),
    *results(lambda id, value: ("tool", {"content": json.dumps(value), "tool_call_id": id})),
    ("ai", {"content": ANSWER}),
]
CLASSES = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}


def gemini(call_key, result_key):
    return [
        {"role": "user", "parts": [{"text": ASKED, call_key: None}]},
        {"role": "model", "parts": calls(lambda id, args: {call_key: {"id": id, "name": "weather", "args": args}})},
        {"parts": results(lambda id, value: {result_key: {"id": id, "name": "weather", "response": value}})},
        {"role": "model", "parts": [{"text": ANSWER}]},
    ]


def adk(between):
    asked, *_, answer = gemini("function_call", "function_response")
    invocation = {"user_content": asked, "final_response": answer, "intermediate_data": between}
    return {"eval_cases": [{"eval_id": "case", "conversation": [invocation]}]}


def tagged(tag, values):
    return "\n".join(f"<{tag}>\n{value}\n</{tag}>" for value in values)


def sharegpt(*turns):
    turns = [("human", ASKED), *turns, ("gpt", ANSWER)]
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in turns]}


WRITTEN_CALLS = calls(lambda id, args: {"name": "weather", "arguments": args})
LOGS = {
    "chat": CHAT,
    "chat pair": {"request": {"messages": CHAT[:-1]}, "response": json.dumps({"choices": [{"message": REPLY}]})},
    "output that repeats its input": {"input": {"messages": [USER]}, "output": {"messages": CHAT}},
    "responses": {"input": ASKED, "output": RESPONSES[1:]},
    "agents sdk js": [
        USER,
        *calls(lambda id, args: {"type": "function_call", "callId": id, "name": "weather", "arguments": args}),
        *results(
            lambda id, value: {
                "type": "function_call_result",
                "callId": id,
                "output": {"type": "text", "text": json.dumps(value)},
            }
        ),
        REPLY,
    ],
    "anthropic": ANTHROPIC,
    "messages in events": [{"type": message["role"], "message": message} for message in ANTHROPIC],
    "converse": [
        {"role": "user", "content": [{"text": ASKED}]},
        {
            "role": "assistant",
            "content": calls(lambda id, args: {"toolUse": {"toolUseId": id, "name": "weather", "input": args}}),
        },
        {
            "role": "user",
            "content": results(lambda id, value: {"toolResult": {"toolUseId": id, "content": [{"json": value}]}}),
        },
        {"role": "assistant", "content": [{"text": ANSWER}]},
    ],
    "gemini": {"contents": gemini("functionCall", "functionResponse")},
    "gemini snake case": gemini("function_call", "function_response"),
    "ai sdk": [
        USER,
        {
            "role": "assistant",
            "content": calls(
                lambda id, args: {"type": "tool-call", "toolCallId": id, "toolName": "weather", "input": args}
            ),
        },
        {
            "role": "tool",
            "content": results(
                lambda id, value: {"type": "tool-result", "toolCallId": id, "output": {"type": "json", "value": value}}
            ),
        },
        REPLY,
    ],
    "ai sdk ui": [
        USER,
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                *both(
                    lambda id, args, value: {
                        "type": "tool-weather",
                        "toolCallId": id,
                        "state": "output-available",
                        "input": args,
                        "output": value,
                    }
                ),
                {"type": "step-start"},
                {"type": "text", "text": ANSWER},
            ],
        },
    ],
    "ai sdk 4 ui": [USER, {**REPLY, "toolInvocations": INVOCATIONS}],
    "mastra": [
        {"role": "user", "content": {"format": 2, "parts": [{"type": "text", "text": ASKED}]}},
        {
            "role": "assistant",
            "content": {
                "format": 2,
                "content": ANSWER,
                "toolInvocations": INVOCATIONS,
                "parts": [
                    *({"type": "tool-invocation", "toolInvocation": each} for each in INVOCATIONS),
                    {"type": "text", "text": ANSWER},
                ],
            },
        },
    ],
    "model_dump": [{"type": kind, **fields} for kind, fields in LANGCHAIN],
    "messages_to_dict": [{"type": kind, "data": fields} for kind, fields in LANGCHAIN],
    "dumpd": {"messages": [{"lc": 1, "id": ["schema", CLASSES[kind]], "kwargs": fields} for kind, fields in LANGCHAIN]},
    "additional_kwargs": [
        USER,
        {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": CHAT_CALLS}},
        *CHAT[2:],
    ],
    "additional_kwargs with a role": [
        USER,
        {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": CHAT_CALLS}},
        *CHAT[2:],
    ],
    "langchain over anthropic": [
        USER,
        {"type": "ai", **LANGCHAIN[1][1], "content": ANTHROPIC[1]["content"]},
        *CHAT[2:],
    ],
    "pydantic ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": ASKED}]},
        {
            "kind": "response",
            "parts": calls(
                lambda id, args: {"part_kind": "tool-call", "tool_call_id": id, "tool_name": "weather", "args": args}
            ),
        },
        {
            "kind": "request",
            "parts": results(lambda id, value: {"part_kind": "tool-return", "tool_call_id": id, "content": value}),
        },
        {"kind": "response", "parts": [{"part_kind": "text", "content": ANSWER}]},
    ],
    "gen_ai messages": [
        {"role": "user", "parts": [{"type": "text", "content": ASKED}]},
        {
            "role": "assistant",
            "parts": calls(lambda id, args: {"type": "tool_call", "id": id, "name": "weather", "arguments": args}),
        },
        {
            "role": "tool",
            "parts": results(lambda id, value: {"type": "tool_call_response", "id": id, "response": value}),
        },
        {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]},
    ],
    "adk tool uses": adk(
        {
            "tool_uses": calls(lambda id, args: {"id": id, "name": "weather", "args": args}),
            "tool_responses": results(lambda id, value: {"id": id, "name": "weather", "response": value}),
        }
    ),
    "adk events": adk(
        {"invocation_events": [{"content": each} for each in gemini("function_call", "function_response")[1:3]]}
    ),
    "adk old test file": [
        {
            "query": ASKED,
            "reference": ANSWER,
            "expected_tool_use": both(
                lambda id, args, value: {"tool_name": "weather", "tool_input": args, "mock_tool_output": value}
            ),
        }
    ],
    "sharegpt": sharegpt(
        ("function_call", json.dumps(WRITTEN_CALLS)),
        ("observation", json.dumps(OSLO)),
        ("observation", json.dumps(ROME)),
    ),
    "sharegpt with one result for all calls": sharegpt(
        ("function_call", json.dumps(WRITTEN_CALLS)),
        ("observation", json.dumps([OSLO, ROME])),
    ),
    "sharegpt tags": sharegpt(
        ("gpt", "<think>Two cities.</think>" + tagged("tool_call", WRITTEN_CALLS)),
        ("tool", tagged("tool_response", [json.dumps({"name": "weather", "content": each}) for each in (OSLO, ROME)])),
    ),
    "xml tags": sharegpt(
        (
            "gpt",
            tagged(
                "tool_call",
                calls(lambda id, args: f"<function=weather><parameter=city>\n{args['city']}\n</parameter></function>"),
            ),
        ),
        ("human", tagged("tool_response", map(json.dumps, (OSLO, ROME)))),
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_the_same_conversation(name):
    transcript = only(LOGS[name])
    made = [("weather", {"city": "Oslo"}, json.dumps(OSLO)), ("weather", {"city": "Rome"}, json.dumps(ROME))]
    assert outline(transcript) == [(ASKED, [made, ANSWER])]
    assert transcript.notes == []


@pytest.mark.parametrize(
    "head",
    [
        {"instructions": "Be brief.", "tools": [{"type": "function", **TOOL}, {"type": "web_search"}]},
        {"system": "Be brief.", "functions": [TOOL]},
        {"system": "Be brief.", "tools": json.dumps([{"type": "function", "function": TOOL}])},
        {"system": "Be brief.", "tools": {"weather": {"description": "Looks it up.", "inputSchema": SCHEMA}}},
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "tools": [{"name": "weather", "description": "Looks it up.", "input_schema": SCHEMA}],
        },
        {
            "config": {
                "system_instruction": {"parts": [{"text": "Be brief."}]},
                "tools": [
                    {
                        "function_declarations": [
                            {**TOOL, "parameters": {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}}}
                        ]
                    }
                ],
            }
        },
    ],
)
def test_instructions_and_tools_beside_the_messages_are_read(head):
    transcript = only({**head, "messages": CHAT})
    assert transcript.instructions == "Be brief."
    assert transcript.tools == {"weather": TOOL}


def test_a_tool_keeps_its_annotations():
    tool = {"name": "weather", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
    assert only({"messages": CHAT, "tools": [tool]}).tools["weather"]["annotations"] == {"readOnlyHint": True}


@pytest.mark.parametrize(
    "failure",
    [
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "down", "is_error": True}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": {"type": "error-text", "value": "down"}}]},
        {"type": "tool", "content": "down", "status": "error"},
        {"parts": [{"functionResponse": {"name": "weather", "response": {"error": "down"}}}]},
        {"kind": "request", "parts": [{"part_kind": "retry-prompt", "tool_name": "weather", "content": "down"}]},
    ],
)
def test_a_failure_is_marked(failure):
    failed, fine = only([*CHAT[:3], failure, REPLY]).calls
    assert "down" in failed.result
    assert failed.is_error
    assert not fine.is_error


def test_a_report_of_imported_fixtures_imports_as_the_same_conversation(project):
    project.write("log.json", json.dumps(CHAT))
    project.cli("import", "log.json", "--suite", "suites/t")
    assert outline(only(project.run())) == outline(only(CHAT))
