"""Agents that repeat requests, fall back to another model, or run sub-agents side by side."""

import json
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed

TOOLS = [{"type": "function", "function": {"name": "take_ticket", "parameters": {"type": "object"}}}]


def take_ticket():
    raise SystemExit("the real tool ran")


def make(context):
    def ask(messages, model="first", timeout=30, **more):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        body = json.dumps({"model": model, "messages": messages, **more}).encode()
        headers = {"Authorization": f"Bearer {context.api_key}"}
        request = urllib.request.Request(f"{context.base_url}/chat/completions", body, headers)
        return json.load(urllib.request.urlopen(request, timeout=timeout))["choices"][0]["message"]

    def retry(text):
        return " ".join(ask(text)["content"] for _ in range(context.metadata.get("times", 2)))

    def vote(text):
        with ThreadPoolExecutor() as pool:
            return " ".join(sorted(reply["content"] for reply in pool.map(ask, [text] * 3)))

    def impatient(text):
        try:
            return ask(text, timeout=0.3)["content"]
        except TimeoutError:
            time.sleep(0.2)
            return ask(text)["content"]

    def recovering(text):
        try:
            return ask(text)["content"]
        except urllib.error.HTTPError as error:
            plan = context.metadata["plan"]
            if plan == "raise":
                raise
            if plan == "apologise":
                return "Sorry"
            if plan == "write an apology":
                return ask("Apologise to the user", "second")["content"]
            if plan == "retry":
                return ask(text)["content"]
            other_prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
            reply = ask(text if plan == "fall back" else other_prompt, "second")["content"]
            if plan == "classify":
                return "Sorry"
            return f"{error.code} {json.load(error)['error']['code']}: {reply}"

    def desk(name, delay):
        threading.Event().wait(delay)
        messages = [{"role": "user", "content": name}]
        reply = ask(messages, tools=TOOLS)
        try:
            ticket = str(take_ticket())
        except RuntimeError:
            ticket = "refused"
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": ticket}
        return f"{name}={ask([*messages, reply, result], tools=TOOLS)['content']}"

    def desks(text):
        with ThreadPoolExecutor() as pool:
            working = [pool.submit(desk, "slow", 0), pool.submit(desk, "quick", 0.2)]
            return " ".join(each.result() for each in as_completed(working))

    return {each.__name__: each for each in (retry, vote, impatient, recovering, desks)}[context.metadata["agent"]]
