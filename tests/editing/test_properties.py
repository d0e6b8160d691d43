"""Writing and editing YAML, on values generated from a fixed seed."""

from hypothesis import given
from hypothesis import strategies as st

from studio.domain.values import identity
from studio.editing.saving import TextFile
from studio.editing.yaml_edits import rewrite, unshared
from studio.editing.yaml_writing import one_line_for_each_item, to_yaml
from tests.support.properties import BUNDLED, TEXT, containers, data_of, examples, values


@examples(300)
@given(value=st.dictionaries(TEXT, values(TEXT), min_size=1, max_size=3))
def test_written_yaml_reads_back_the_same(value):
    assert identity(data_of(to_yaml(value))) == identity(value)
    assert identity(data_of(to_yaml(one_line_for_each_item(value)))) == identity(value)


@examples(300)
@given(data=st.data(), text=st.sampled_from(BUNDLED), ending=st.sampled_from(["\n", "\r\n"]), value=values(TEXT))
def test_an_edit_adds_text_in_one_place_and_changes_nothing_else(tmp_path, data, text, ending, value):
    text = "".join(f"{line} # é{number}\n" for number, line in enumerate(text.splitlines()))
    original = text.replace("\n", ending).encode()
    (tmp_path / "a.yaml").write_bytes(original)
    wanted = unshared(data_of(text))
    holder = data.draw(st.sampled_from(list(containers(wanted))))
    holder.append(value) if isinstance(holder, list) else holder.update(added=value)
    file = TextFile.open(tmp_path / "a.yaml")
    file.save(rewrite(file.text, wanted, "a.yaml"))
    saved = (tmp_path / "a.yaml").read_bytes()
    assert identity(data_of(file.text)) == identity(wanted)
    split = next(
        (index for index, pair in enumerate(zip(original, saved, strict=False)) if pair[0] != pair[1]), len(original)
    )
    assert saved.endswith(original[split:])
