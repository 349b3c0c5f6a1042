import json
import traceback

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.plugins.module_utils import documents
from ansible_collections.metalwake.k8s.plugins.module_utils.documents import (
    MAX_BYTES,
    MAX_DEPTH,
    DocumentError,
    read_json,
    read_yaml,
)

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def doubling(first, step, times):
    """Lines of which each uses the one before it twice."""
    return "\n".join(
        [f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {step.replace('@', f'*a{n}')}" for n in range(times))]
    )


@settings(max_examples=40)
@given(st.lists(VALUES, max_size=3))
def test_what_was_written_is_read_back(values):
    assert read_yaml(yaml.safe_dump_all(values)) == values
    assert read_json("\n".join(json.dumps(value, indent="\t") for value in values)) == values


def test_a_key_beats_a_merged_one_wherever_it_stands():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: {<<: *a, x: 0}"
    assert read_yaml(text) == [yaml.safe_load(text)]


@pytest.mark.parametrize(
    ("read", "text", "words"),
    [
        (read_yaml, "a: 1\nb: 2\na: 3", "at line 3, column 1, the key a is there twice, first on line 1.* --- "),
        (read_yaml, "l:\n- a: 1\n  'a': 2", "at line 3, column 3, the key a .* dash "),
        (read_yaml, "&k a: 1\n*k : 2", "the key a is there twice"),
        (read_json, '{"l": [{"a": 1, "\\u0061": 2}]}', "the key a is in one object twice"),
        (read_yaml, doubling("x", "[@, @]", 60), "limit of 1,000,000 keys and values"),
        (read_yaml, doubling("{k: v}", "{<<: [@, @]}", 60), "limit of 1,000,000 keys and values"),
        (read_yaml, doubling("x" * 100_000, "[@, @]", 8), "or 16 MiB"),
        (read_yaml, doubling("x", "[@]", MAX_DEPTH), "limit of 100 levels"),
        (read_yaml, "&a [*a]", "anchor that is not complete"),
        (read_yaml, "a: &a 1\n---\nb: *a", "anchor that is not complete"),
        (read_yaml, "[" * 1_000_000, "limit of 100 levels|maximum nesting depth"),
        (read_yaml, "- " * 1_000_000, "limit of 100 levels"),
        (read_json, "[" * 1_000_000, "limit of 100 levels"),
        (read_json, "9" * 5000, "too many digits"),
        (read_yaml, "a: {{ b }}", "template"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_refusals(read, text, words):
    with pytest.raises(DocumentError, match=words):
        read(text)


@pytest.mark.parametrize("read", [read_yaml, read_json])
def test_the_limits_are_exact(read, monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 200)
    for text_of, limit in (
        (lambda levels: "[" * levels + "]" * levels, MAX_DEPTH),
        (lambda values: json.dumps([0] * (values - 1)), 200),
        ("0".ljust, MAX_BYTES),
    ):
        assert len(read(text_of(limit))) == 1
        with pytest.raises(DocumentError, match="limit"):
            read(text_of(limit + 1))


BROKEN = (
    *("*hunter2", "!hunter2 x", "!hunter2!x y", "!!int hunter2", "!!bool hunter2", "!!timestamp hunter2", "@hunter2"),
    *('"hunter2', '"hunter2\\q"', "hunter2: x", "[hunter2", "{hunter2, hunter2}", "|hunter2", "hunter2\x00"),
    *("hunter2\udc80", "{<<: hunter2}", "{[hunter2]: x}", "%hunter2", "x\nhunter2", "x\n\thunter2"),
)


@pytest.mark.parametrize("broken", BROKEN, ids=ascii)
def test_no_refusal_quotes_the_text(broken):
    for read, text in ((read_yaml, f"password: {broken}\n"), (read_json, f'{{"password": {broken}}}')):
        with pytest.raises(DocumentError) as raised:
            read(text)
        assert "hunter" not in "".join(traceback.format_exception(raised.value))
