"""A fixture with `cases`: how its table is read, and what a row's values do."""

import json

import pytest

from tests.support.project import verdicts

ECHO = 'input: In {{city}}?\ngates: [{includes: "{{sky}}"}]\nscript: [{text: "{{city}} has snow"}]\n'
CLEAN = "id,city,sky\noslo,Oslo,snow\nrome,Rome,sun\n"
BOTH = {"s/a[oslo]": "passed", "s/a[rome]": "failed"}


def table(project, content, fixture=ECHO, name="t.csv"):
    project.write(name, content if isinstance(content, bytes) else content.encode())
    project.fixture(f"cases: {name}\n{fixture}")


def errors(report):
    return {each["id"]: each["errors"][0] for each in report["fixtures"] if each["errors"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CLEAN),
        ("t.csv", "\ufeff id , city,sky,,\r\noslo,Oslo,snow,,\r\n\r\nrome,Rome,sun,,\r\n,,,,\r\n"),
        ("t.csv", "sep=;\n" + CLEAN.replace(",", ";")),
        ("t.csv", 'id, city, sky\noslo, "Oslo, Norway", snow\nrome, Rome, sun'),
        ("t.csv", "ID;City;Sky;Price, net\roslo;Oslo;snow;1,5\rrome;Rome;sun;2"),
        ("t.csv", CLEAN.replace(",", "\t")),
        ("t.tsv", CLEAN),
        ("t.json", '[{"id":"oslo","city":"Oslo","sky":"snow"},\n\t{"id":"rome","city":"Rome","sky":"sun"}]'),
        ("t.tsv", CLEAN.replace(",", "\t")),
        ("t.jsonl", '{"id":"oslo","city":"Oslo","sky":"snow"}\n\n{"id":"rome","city":"Rome","sky":"sun"}'),
        ("suites/s/fixtures/t.yaml", "- {id: oslo, city: Oslo, sky: snow}\n- {id: rome, city: Rome, sky: sun}"),
    ],
)
def test_each_kind_of_table_gives_a_case_for_each_row(project, name, content):
    table(project, content, name=name)
    assert verdicts(project.run()) == BOTH
    assert project.cli("check").output.strip() == "1 fixture checked, none with errors"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("Rome", "Malmö").encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04\x00\xff", "a workbook"),
        ("id,city,sky\n,,\n", "no rows"),
        ("city,sky,city\na,b,c", "two columns"),
        ('city,sky\n"a,b\nc,d\n', "quoted cell"),
        ("city,sky\n" + "a,b\n" * 50_001, "limit of 50,000 rows"),
    ],
    ids=lambda value: value[:20],
)
def test_a_table_that_cannot_be_read_names_the_cause(project, content, cause):
    table(project, content)
    error = project.error()
    assert error["file"] == "t.csv"
    assert cause in error["message"]


def test_a_bad_row_costs_only_itself(project):
    table(project, 'id,city,sky\na,"Os\nlo",snow\nb,Rome, \na,Oslo,snow\nc,Oslo\nd,Oslo,snow,more\n,Oslo,snow\n')
    report = project.run()
    lines = {name: (error["file"], error["line"]) for name, error in errors(report).items()}
    assert lines == {
        "s/a[b]": ("t.csv", 4),
        "s/a[c]": ("t.csv", 6),
        "s/a[d]": ("t.csv", 7),
    }
    assert verdicts(report)["s/a[a]"] == verdicts(report)["s/a[a#2]"] == verdicts(report)["s/a[6]"] == "passed"


def test_a_repeated_id_takes_no_other_row_its_own(project):
    table(project, "id,city,sky\n" + "".join(f"{name},Oslo,snow\n" for name in ("a", "", "a", "a#2", "2", "a")))
    assert [name[4:-1] for name in verdicts(project.run())] == ["a", "2#2", "a#3", "a#2", "2", "a#4"]


def test_a_placeholder_reads_nested_values(project):
    rows = [
        {"in": {"city": "Oslo"}, "out": ["snow"]},
        {"in.city": "Rome", "out": '["sun"]'},
        {"in": {"town": "Bern"}, "out": ["snow"]},
    ]
    fixture = ECHO.replace("{{city}}", "{{in.city}}").replace("{{sky}}", "{{out.0}}")
    table(project, json.dumps(rows, indent=1), fixture, "t.json")
    report = project.run()
    assert list(verdicts(report).values()) == ["passed", "failed", "error"]
    assert errors(report)["s/a[3]"]["line"] == 14
    table(project, json.dumps(rows[:1]), fixture.replace("in.city", "in.cty"), "t.json")
    assert "Did you mean `in.city`?" in project.error()["message"]
    table(project, '[{"in": 1},\n{"in" 2}]', fixture, "t.json")
    assert project.error()["line"] == 2


def test_a_skip_cell_that_says_no_runs_its_row(project):
    table(project, "city,sky,why\nOslo,snow,0\nOslo,snow,FALSE\nOslo,snow,1\n", ECHO + 'skip: "{{why}}"')
    assert list(verdicts(project.run())) == ["s/a[1]", "s/a[2]"]


def test_a_mistake_in_the_fixture_is_reported_once_at_its_line(project):
    table(project, CLEAN, ECHO.replace("{{sky}}", "{{skyy}}"))
    error = project.error()
    assert (error["file"], error["line"]) == ("suites/s/fixtures/a.yaml", 3)
    assert "Did you mean `sky`?" in error["message"]
    table(project, CLEAN, ECHO + 'descripton: "{{city}}"')
    assert project.error()["line"] == 5


def test_text_is_filled_in_once_and_stays_as_typed(project):
    cells = ["01234", "1.10", "null", "{{other}}", "${get_weather.x}", "a: [b] #c", "$5 (net)"]
    fixture = """\
input: "{{cell}}"
gates: [{equals: "{{cell}} {{{{cell}}}}"}, {matches: "^{{cell}} "}]
script: [{template: "{{cell}} {{{{cell}}}}"}]
"""
    table(project, "cell,other\n" + "".join(f"{cell},x\n" for cell in cells), fixture)
    report = project.run()
    assert set(verdicts(report).values()) == {"passed"}
    for cell, result in zip(cells, report["fixtures"], strict=True):
        assert json.dumps(cell + " {{cell}}") in json.dumps(result)


def test_a_row_is_a_regular_expression_only_as_the_whole_value(project):
    table(project, "x\n3.5\n", 'input: a\ngates: [{matches: "is {{x}}"}, {matches: "{{x}}"}]\nscript: [{text: is 345}]')
    assert [check["passed"] for check in project.result()["checks"]] == [False, True]


def test_a_cell_is_a_number_where_one_is_needed(project):
    project.suite(agent={"tools": {"order": {}}})
    fixture = """\
input: a
mockTools: {order: ok}
gates: [{calledTool: {name: order, times: "{{times}}", mustIncludeParams: {n: "{{n}}", m: {not: "{{m}}"}}}}]
script: [{toolCalls: [{name: order, args: {n: "{{sent | json}}", m: 7}}]}, {text: done}]
"""
    rows = ["number,1,3,3,8", 'text,1,3,"""3""",8', "zero,1,03,3,8", "twice,2,3,3,8", "not,1,3,3,7", "word,one,3,3,8"]
    table(project, "\n".join(["id,times,n,sent,m", *rows]), fixture)
    report = project.run()
    assert list(verdicts(report).values()) == ["passed", "passed", "failed", "failed", "failed", "error"]
    assert errors(report)["s/a[word]"]["line"] == 7


def test_a_whole_value_keeps_its_type_and_a_list_does_not_expand(project):
    project.fixture("""\
        cases:
          - {said: [one, two], price: 1.10, tag: x, why: ""}
          - {said: [one], price: [1], tag: x, why: ""}
          - {said: [one], price: 1, tag: "", why: later}
        inputs: "{{said}}"
        tags: ["{{tag}}"]
        skip: "{{why}}"
        gates: [{includes: "{{price}}"}]
        script: [{text: a}, {text: costs 1.10}]
    """)
    report = project.run()
    assert verdicts(report) == {"s/a[1]": "passed", "s/a[2]": "error"}
    assert errors(report)["s/a[2]"]["line"] == 3
    assert [each["id"] for each in report["skipped"]] == ["s/a[3]"]


def test_a_row_cannot_lead_a_path_out_of_its_folder(project):
    project.write("scans/a.png", b"\x89PNG")
    project.write("secret.png", b"\x89PNG")
    table(project, "city,sky\na,snow\n../secret,snow\n", ECHO + 'files: ["scans/{{city}}.png"]')
    assert verdicts(project.run()) == {"s/a[1]": "passed", "s/a[2]": "error"}


def test_braces_are_text_without_cases(project):
    project.fixture(ECHO.replace("{{sky}}", "{{city}} has"))
    assert project.result()["verdict"] == "passed"


def test_a_keyword_chooses_rows(project):
    table(project, CLEAN)
    project.fixture("input: [", name="broken")
    assert verdicts(project.run("-k", "ROME")) == {"s/a[rome]": "failed"}
    assert verdicts(project.run("-k", "s/a[oslo]")) == {"s/a[oslo]": "passed"}
    project.fixture(json.dumps({"input": "{{city}}", "cases": "t.csv", "script": [{"text": "a"}]}), name="json")
    assert list(verdicts(project.run("-k", "json[oslo]"))) == ["s/json[oslo]"]
    assert "No fixture matches" in project.cli("run", "-k", "paris").output


def test_an_unused_table_gets_a_warning(project):
    table(project, CLEAN, name="suites/s/fixtures/used.csv")
    project.write("suites/s/fixtures/idle.csv", CLEAN)
    project.write("suites/s/fixtures/idle.yaml", "- {city: Oslo}")
    for command in ("check", "run"):
        warned = [line.partition(":")[0] for line in project.cli(command).output.splitlines() if "warning" in line]
        assert warned == ["suites/s/fixtures/idle.csv", "suites/s/fixtures/idle.yaml"]
    project.fixture("- {input: a, gates: [noLoops]}", name="listed")
    assert verdicts(project.run())["s/listed"] == "error"
