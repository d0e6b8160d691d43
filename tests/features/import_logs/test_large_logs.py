"""An import reads its file in pieces, and keeps the conversations on disk."""

import io
import json
import subprocess
import sys
import tracemalloc

import pytest

from studio.cli.writing import import_file
from studio.domain.redaction import Redactor
from studio.features.import_logs.formats import records
from studio.features.import_logs.log_files import KeyMasker
from tests.support.logs import chat_call, json_lines, said

VALUES = [{"text": 'a "long" one, \\ 😀' * 3}, -1.5e300, 12345678901234567890123, [True, None], "]"]
CONTAINERS = {
    "lines": lambda values: json_lines(*values),
    "lines with a broken one": lambda values: json_lines(*values) + '\n{"messages": [',
    "a list on one line": json.dumps,
    "an indented list": lambda values: json.dumps(values, indent=1),
}


def chat(number):
    call = said("assistant", None, tool_calls=[chat_call("find", {"order": number}, "a")])
    result = said("tool", f"{number} " + "found " * 2500, tool_call_id="a")
    prompt = said("system", f"It is day {number}. " + "be kind " * 2500)
    return {"messages": [prompt, said("user", f"Order {number}?"), call, result, said("assistant", "Here.")]}


def split(text):
    return [(record.line, record.value, record.fault) for record in records.read_records(io.StringIO(text), str)]


@pytest.mark.parametrize("container", CONTAINERS)
def test_records_are_the_same_wherever_a_piece_ends(container, monkeypatch):
    text = CONTAINERS[container](VALUES)
    whole = split(text)
    assert [value for _, value, fault in whole if not fault] == VALUES
    for size in range(1, len(text)):
        monkeypatch.setattr(records, "CHUNK", size)
        assert split(text) == whole


def test_a_fault_in_a_later_piece_has_its_line(monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 8)
    with pytest.raises(json.JSONDecodeError) as raised:
        split('{\n"a": 1\n}\n' * 20 + '{\n"a" 1\n}')
    assert raised.value.lineno == 62


@pytest.mark.parametrize("container", CONTAINERS)
def test_memory_does_not_hold_the_logs(container, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(records, "CHUNK", 4096)
    (tmp_path / "first.json").write_text(json.dumps(chat(0)))
    import_file("first.json", "suites/first")  # Its imports do not count.
    size = (tmp_path / "log.json").write_text(CONTAINERS[container]([chat(number) for number in range(100)]))
    tracemalloc.start()
    try:
        import_file("log.json", "suites/s")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(list(tmp_path.glob("suites/s/fixtures/*.yaml"))) == 100
    assert peak < size / 2


def test_a_log_can_come_through_a_pipe(tmp_path):
    command = [sys.executable, "-m", "studio", "import", "/dev/stdin", "--suite", "suites/s"]
    subprocess.run(command, input=json_lines(chat(1), chat(2)), text=True, cwd=tmp_path, check=True)
    assert sorted(path.name for path in tmp_path.glob("suites/s/fixtures/*")) == ["stdin-1.yaml", "stdin-2.yaml"]


def test_each_kind_of_key_is_masked_where_it_stands_alone():
    openings = ["sk-", "lsv2_pt_", "gsk_", "hf_", "sk_live_", "rk_live_", "github_pat_", "xoxb-"]
    openings += [f"gh{kind}_" for kind in "pousr"]
    keys = [opening + "a1" * 20 for opening in openings] + ["AIza" + "b" * 35, "sk-lf-" + "0" * 36]
    masker = KeyMasker(Redactor([]))
    assert {masker(key) for key in keys} == {"[key]"}
    assert masker.count == len(keys)
