import pytest

from studio.features.scaffold.starter import starter_fixture


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b".env\n"),
        (b"dist/\xff", b"dist/\xff\n.env\n"),
        (b"# .env\r\n.envrc\r\n", b"# .env\r\n.envrc\r\n.env\r\n"),
        (b".env*\n!.env\n", b".env*\n!.env\n.env\n"),
        (b"/.env\ndist\n", b"/.env\ndist\n"),
    ],
)
def test_init_has_git_ignore_the_keys_once(project, before, after):
    if before:
        project.write(".gitignore", before)
    for _ in range(2):
        project.cli("init")
        assert (project.root / ".gitignore").read_bytes() == after


def test_an_untouched_template_is_an_error_and_calls_no_model(lab, server):
    lab.fixture(starter_fixture(lab.root / "suites/s/fixtures/a.yaml", lab.root, None))
    error = lab.error()
    assert (error["line"], server.requests) == (2, [])
    assert "TODO" in error["message"]
