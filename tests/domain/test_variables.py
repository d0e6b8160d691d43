from studio.domain.templates import filled


def test_spaces_inside_the_braces_do_not_count():
    assert filled("{{a}} {{ a }} {{ b }}", {"a": "x"}) == "x x {{ b }}"
