"""Each file is read by us and by the real kubectl."""

import codecs
import json
import subprocess

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.definitions import read_definitions
from ansible_collections.metalwake.k8s.plugins.module_utils.documents import read_json
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab import programs
from lab.host import SHORT_COMMAND, run_to_end


def block(name, rest=""):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{rest}"


def flow(name):
    return f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"


def as_json(name, **rest):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **rest}, indent="\t")


def listing(items, kind="List"):
    return f"apiVersion: v1\nkind: {kind}\nitems: {items}\n"


A, B = block("a"), block("b")
TWO = block("a", "data:\n  file: |\n    één\n    ---\n    😀\n") + "---\n" + block("b", "data:\n  k: >\n    x\n    y\n")
SCALARS = """
    y Y n N yes No ON off oN True TRUE tRue ~ null Null nUll = << 0 -0 +1 007 0644 0o17 0O17 08 0x1F -0x1f 0b101 -0b11
    1_000 1__0 _1 0_8 1e3 1E+3 1e 1.0 1. .5 -.5 +.5 ._5 .5_0 1.10 1.2.3 1e400 12e03 1:30 190:20:30.15 22:22
    9223372036854775807 -9223372036854775808 2026-01-02 2026-1-2 2026-01-02T03:04:05Z 2001-12-14t21:59:43.10-05:00
    500m 1Gi 10% 0x 0b 0o + . '1' "y" '' "\\x41\\u00e9\\U0001F600\\N\\_\\e\\0" 'it''s' a#b http://h:80/p?q=1 ١٢
"""
KEYS = "y off 1 0x10 010 1.5 1e3 1e7 0.00001 3.14159265358979 2026-01-02 1:30 = '~' 'on'"

SAME = {
    "two documents": TWO,
    "CRLF": TWO.replace("\n", "\r\n"),
    "CRLF that was converted twice": TWO.replace("\n", "\r\r\n"),
    "byte order mark": "\ufeff" + TWO,
    "two files with byte order marks, joined": f"\ufeff{A}---\n\ufeff{B}",
    "UTF-16 from PowerShell": codecs.BOM_LE + TWO.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16, big-endian": codecs.BOM_BE + TWO.encode("utf-16-be"),
    "no last line end": TWO.rstrip(),
    "empty documents": f"---\n# Source: nothing\n---\n{A}---\n\n---\nnull\n---\n{B}---\n",
    "comments and spaces after a separator": f"{A}--- # b\n{B}---#c\n{block('c')}--- \t\n{block('d')}",
    "end markers": f"{A}...\n---\n{B}...\n",
    "kept line ends": block("a", "data:\n  k: |+\n    x\n\n") + "---\n" + block("b", "data:\n  k: |+\n    x\n\n"),
    "a tab before a value or a comment": block("a", "data:\n  k:\tv\t# c\n"),
    "scalars": block("a", "spec:\n" + "".join(f"- {scalar}\n" for scalar in SCALARS.split())),
    "keys": block("a", "spec:\n" + "".join(f"- {key}: v\n" for key in KEYS.split())),
    "tags": block("a", "spec: [!!str 1, !!int '1', !!float 1, !!bool yes, !!null ~, !!binary aGk=, !x 1, ! 1]\n"),
    "aliases": block("a", "spec:\n  one: &one {a: 1}\n  two: *one\n  &k three: *k\n"),
    "merges": block("a", "spec:\n- &a {k: 1}\n- &b {k: 2}\n- {<<: *a, k: 3}\n- {k: 3, <<: *a}\n- {<<: [*a, *b]}\n"),
    "flow style": f"{flow('a')}\n---\n{flow('b')}\n",
    "flow style with colons": block("a", "spec: [80:80, http://h/p, {a:b}, {a: b:c}]\n"),
    "List": listing(f"[{flow('a')}, {flow('b')}]"),
    "ConfigMapList": listing("[{metadata: {name: a}}]", "ConfigMapList"),
    "empty Lists": f"{listing('[]')}---\n{listing('')}---\n{A}",
    "JSON with tabs and escapes": as_json("a", data={"k": "😀\x7f\u2028"}, spec=[1e3, 1.5, None]).replace('k"', '\\/"'),
    "JSON with a byte order mark and CRLF": "\ufeff" + as_json("a").replace("\n", "\r\n"),
    "JSON in UTF-16": as_json("a", data={"k": "😀"}).encode("utf-16"),
    "JSON objects in a row": f"{as_json('a')}\n{as_json('b')}{as_json('c')}",
    "JSON objects with a separator": f"{as_json('a')}\n---\n{as_json('b')}\n",
    "JSON with escapes, then YAML": f"{as_json('a', data={'k': '😀'})}\n---\n{B}",
    "JSON after YAML": f"{A}---\n{as_json('b')}",
    "JSON with a last comma": as_json("a")[:-2] + ",}",
}

# kubectl says nothing, and gives only the objects that are named.
DROPPED = {
    "a forgotten separator": (A + B, "b", "line 5.*apiVersion is there twice, first on line 1.*---"),
    "a separator that is indented": (f"{A}    ---\n{B}", "b", "twice"),
    "a separator that is commented out": (f"{A}# ---\n{B}", "b", "twice"),
    "a forgotten dash": (listing("\n- " + (A + B).replace("\n", "\n  ")), "b", "twice.*dash"),
    "items twice": (listing(f"[{flow('a')}]") + f"items: [{flow('b')}]\n", "b", "items is there twice"),
    "forgotten braces in JSON": (as_json("a")[:-1] + "," + as_json("b")[1:], "b", "apiVersion is in one object twice"),
    "an end marker for a separator": (f"{A}...\n{B}", "a", "line 6.*document start"),
    "flow style with no separator": (f"---\n{flow('a')}\n{flow('b')}\n", "a", "line 3.*document start"),
    "a comment before JSON objects": (f"# two\n{as_json('a')}\n{as_json('b')}", "a", "document start"),
    "a first object that is indented": ("  " + A.replace("\n", "\n  ") + "\n" + B, "a", "document start"),
    "an object that looks like a List": (
        f"{A}---\n{listing('[]', 'AllowList')}metadata: {{name: b}}",
        "a",
        "empty List",
    ),
}

REFUSED = {
    "a tab for indentation": (A.replace("  ", "\t"), "Line 4 is indented with a tab"),
    "a no-break space after a key": (A.replace(": ", ":\xa0", 1), "Line 1 has a no-break space"),
    "an alias from another document": (block("&n a") + "---\n" + block("*n"), "line 9.*anchor"),
    "a template that was not filled in": (block("{{ name }}"), "line 4.*template"),
    "infinity": (block("a", "spec: .inf"), "line 5.*quotes"),
    "a null key": (block("a", "data: {~: v}"), "line 5.*quotes"),
    "a wrong tag": (block("a", "spec: !!int x"), "line 5.*!!int"),
    "text after the objects": (f"{A}---\nNOTES\n", "plain text"),
    "JSON that is cut off": (as_json("a") + as_json("b")[:-5], "not valid JSON"),
    "UTF-16 with no byte order mark": (A.encode("utf-16-le"), "Save it as UTF-8"),
    "items that are no list": (listing(flow("a")), "dash"),
    "nothing but comments": ("# nothing\n---\n", "no object"),
}


def encoded(content):
    return content if isinstance(content, bytes) else content.encode()


@pytest.fixture
def kubectl_reads(tmp_path):
    """The objects, or None if kubectl refuses the file. With --local it uses the reader of `apply` and no server."""

    def read(content):
        (tmp_path / "manifest").write_bytes(encoded(content))
        command = [programs.find("kubectl"), "patch", "--local", "--type=merge", "-p{}", "-fmanifest", "-ojson"]
        done = run_to_end(command, SHORT_COMMAND, cwd=tmp_path, env={}, stdout=subprocess.PIPE)
        return None if done.returncode else read_json(done.stdout)

    return read


def typed(value):
    """Python holds that True equals 1."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return list(map(typed, value)) if isinstance(value, list) else (isinstance(value, bool), value)


@pytest.mark.parametrize("case", SAME)
def test_a_file_gives_the_objects_that_kubectl_finds(kubectl_reads, case):
    assert typed(read_definitions(encoded(SAME[case]))) == typed(kubectl_reads(SAME[case]))


@pytest.mark.parametrize("case", DROPPED)
def test_a_file_from_which_kubectl_drops_an_object_is_refused(kubectl_reads, case):
    content, survivor, words = DROPPED[case]
    assert [obj["metadata"]["name"] for obj in kubectl_reads(content)] == [survivor]
    with pytest.raises(MetalwakeError, match=words):
        read_definitions(encoded(content))


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_kubectl_refuses_is_refused_with_the_cause(kubectl_reads, case):
    content, words = REFUSED[case]
    assert not kubectl_reads(content)
    with pytest.raises(MetalwakeError, match=words):
        read_definitions(encoded(content))
