"""Whatever is wrong with a Secret, its value is in no error and no diff."""

import base64
import traceback

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import SECRET
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.definitions import read_definitions
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from tests.apply_support import thing

VALUE = "73hunter2x"
ENCODED = base64.b64encode(VALUE.encode()).decode()
HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n"
INLINE = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: @}}"

BROKEN = {
    **{
        f"typed as {value}": (HEAD + f"stringData:\n  k: {value}\n", words)
        for value, words in {
            "'@": "line 7",
            '"@\\q"': "line 6",
            "@: x": "line 6",
            "*@": "line 6.*quotes",
            "&@": "entry 1",
            "!@": "line 6.*quotes",
            "!!int @": "line 6",
            "!!binary @": "line 6",
            "%@": "line 6",
            "[@]": "quote the value of k",
            "{@}": "quote the value of k",
            "{@, @}": "a key is there twice",
            "{{ @ }}": "line 6.*quotes",
            "@\x01": "not plain text",
        }.items()
    },
    "no key": (HEAD + "stringData: @\n", "as a mapping"),
    "no space after the colon": (HEAD + "stringData: {k:@}\n", "entry 1"),
    "a comma in it": (HEAD + "stringData: {k: a,@}\n", "entry 2"),
    "twice": (HEAD + "stringData:\n  k: @\n  k: @\n", "key k is there twice"),
    "not base64": (HEAD + "data:\n  k: @\n", "k is not base64"),
    "not indented": (HEAD + "stringData:\nk: @\n", "indentation"),
    "joined to the name": (HEAD + "    @\n", "name of a Secret"),
    "under metadata": (HEAD + "  stringData: {k: @}\n", "not declared"),
    "under labels": (HEAD + "  labels:\n    stringData: {k: @}\n", "metadata.labels"),
    "under annotations": (HEAD + "  annotations:\n    stringData: {k: @}\n", "metadata.annotations"),
    "under type": (HEAD + "type:\n  stringData: {k: @}\n", "type"),
    "under immutable": (HEAD + "immutable:\n  stringData: {k: @}\n", "immutable"),
    "under finalizers": (HEAD + "  finalizers:\n  - stringData: {k: @}\n", "metadata.finalizers"),
    "wrong for its type": (HEAD + "type: kubernetes.io/dockercfg\nstringData: {.dockercfg: @}\n", "Invalid value"),
    "inside a ConfigMap": (HEAD.replace("Secret", "ConfigMap") + f"data:\n  k: {INLINE}\n", "expected string"),
    "in place of a list": (HEAD.replace("Secret", "Pod") + f"spec:\n  containers: {INLINE}\n", "expected list"),
    "in place of a mapping": (HEAD.replace("Secret", "Pod") + f"spec:\n- {INLINE}\n", "expected map"),
    "in a list": (HEAD.replace("Secret", "Pod") + f"spec:\n  containers:\n  - {INLINE}\n", "refuses Pod"),
    "in broken JSON": ('{"stringData": {"k": "@\n"}', "not valid JSON"),
    "alone": ("@", "plain text"),
}


def assert_hidden(text):
    assert [form for form in (VALUE, ENCODED[:12], " ".join(map(str, VALUE.encode()))) if form in text] == []


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_secret_is_refused_with_the_cause_and_without_its_value(sync, case):
    text, words = BROKEN[case]
    with pytest.raises(MetalwakeError, match=words) as raised:
        sync(*read_definitions(text.replace("@", VALUE)))
    assert_hidden("".join(traceback.format_exception(raised.value)))


@pytest.mark.parametrize("case", BROKEN)
def test_check_mode_shows_no_value_though_the_namespace_is_missing(sync, case):
    try:
        report = sync(*read_definitions(BROKEN[case][0].replace("@", VALUE)), home="not-there-yet", dry_run=True)
        shown = str([change.diff() for change in report.changes])
    except MetalwakeError as error:
        shown = str(error)
    assert_hidden(shown)


def test_the_reason_for_a_refusal_by_the_server_is_kept(sync):
    sync(thing("Secret", "s", stringData={"k": VALUE}, immutable=True))
    with pytest.raises(MetalwakeError, match="field is immutable") as raised:
        sync(thing("Secret", "s", stringData={"k": f"{VALUE}!"}, immutable=True))
    assert_hidden(str(raised.value))


def test_a_copy_in_an_annotation_is_not_in_the_diff(sync, cluster, namespace):
    sync(thing("Secret", "s", stringData={"k": VALUE}))
    cluster.patch(SECRET, "s", {"metadata": {"annotations": {"kapp.k14s.io/original": ENCODED}}}, namespace)
    [change] = sync().changes
    assert "kapp.k14s.io/original: (hidden)" in change.diff()["before"]
    assert_hidden(str(change.diff()))
