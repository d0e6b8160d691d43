"""Settings and strategies for seeded properties: each run tries the same examples."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from studio.loading.documents import Document
from tests.support.project import REPOSITORY


def examples(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


TRICKY = st.sampled_from(
    [
        "NO",
        "null",
        "1.10",
        "1e3",
        ".5",
        "01",
        "a: b",
        "# x",
        "- y",
        "<<",
        " lead",
        "a\nb",
        "a \n b\n",
        "*z",
        "天气😀",
        "",
        "\n",
        "~",
    ]
)
TEXT = st.one_of(TRICKY, st.text(max_size=12))
SCALARS = st.one_of(
    st.none(), st.booleans(), st.integers(-9, 10**12), st.floats(allow_nan=False, allow_infinity=False), TEXT
)
KEYS = st.sampled_from(
    "input inputs turns gates scorers mockTools get_weather patterns default when response responses city not oneOf "  # noqa: SIM905
    "calledTool name times mustIncludeParams threshold min includes script text template toolCalls args metadata "
    "maxSteps memory resource trajectory calls output matches tags trials error once maxExecutions".split()
)


def values(keys):
    return st.recursive(
        SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=8
    )


def data_of(text):
    return Document("a.yaml", text).data()


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


BUNDLED = [path.read_text("utf-8") for path in sorted((REPOSITORY / "suites/weather/fixtures").rglob("*.yaml"))]
