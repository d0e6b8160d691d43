"""Damaged fixtures, generated from a fixed seed."""

import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from studio.domain.case import BrokenFixture
from studio.domain.settings import Settings
from studio.session.listener import Listener
from studio.session.session import Session
from tests.support.properties import BUNDLED, KEYS, TEXT, containers, data_of, examples, values


@st.composite
def damaged_fixtures(draw):
    text = draw(st.sampled_from(BUNDLED))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(text)))
        return (
            text[:start]
            + draw(st.text("[]{}:,-*&!|>'\"#\t\n a1", max_size=4) | TEXT)
            + text[start + draw(st.integers(0, 20)) :]
        )
    data = data_of(text)
    holder = draw(st.sampled_from([each for each in containers(data) if each]))
    key = draw(st.sampled_from(list(holder)) | KEYS if isinstance(holder, dict) else st.integers(0, len(holder) - 1))
    holder[key] = draw(values(KEYS))
    return json.dumps(data, indent=1, ensure_ascii=False)


@examples(600)
@given(text=damaged_fixtures() | st.text())
def test_any_text_loads_or_gives_a_located_error(project, text):
    project.fixture(text.encode())
    session = Session(Settings(), Listener())
    session.discover()
    loaded = asyncio.run(session.loader.load(session.fixtures["s/a"]))
    if isinstance(loaded, BrokenFixture):
        assert loaded.problems
        assert all(
            each.file == "suites/s/fixtures/a.yaml" and each.line >= 1 and each.message for each in loaded.problems
        )
    else:
        assert loaded[0].inputs
