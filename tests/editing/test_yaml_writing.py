"""The very text that is written, and that another reader takes it the same way."""

import yaml
from hypothesis import given
from hypothesis import strategies as st

from studio.editing.yaml_writing import Anchored, one_line_for_each_item, to_yaml
from tests.support.properties import TEXT, examples

WRITTEN = """\
turns:
  - input: Oslo, or Rome?
    files: ["a, b", "no", "1.5", "", 'it''s "x": y', "\\t\\e\\L", 😀]
  - input: |2-
        indented

      end
patterns:
  - when: &args1 {day: "2027-01-02"}
    response:
      - {note: "one\\ntwo", sizes: [1, 2.5, null]}
script:
  - text: |
      Done.
    args: *args1
? ""
: {}
"""


def test_each_style():
    args = Anchored("args1", {"day": "2027-01-02"})
    response = one_line_for_each_item([{"note": "one\ntwo", "sizes": [1, 2.5, None]}])
    files = ["a, b", "no", "1.5", "", 'it\'s "x": y', "\t\x1b\u2028", "😀"]
    value = {
        "turns": [{"input": "Oslo, or Rome?", "files": files}, {"input": "  indented\n\nend"}],
        "patterns": [{"when": args, "response": response}],
        "script": [{"text": "Done.\n", "args": args}],
        "": {},
    }
    assert to_yaml(value) == WRITTEN


@examples(200)
@given(value=st.dictionaries(TEXT, TEXT | st.lists(TEXT, max_size=2), max_size=3))
def test_pyyaml_reads_the_same_texts(value):
    assert yaml.safe_load(to_yaml(value)) == value
    assert yaml.safe_load(to_yaml(value, flow=True)) == value
