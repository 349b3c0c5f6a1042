"""Small objects for the tests of `apply`."""


def thing(kind, name, api_version="v1", **content):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **content}


def config(name, **data):
    return thing("ConfigMap", name, data=data)


def definition(group):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Toy", "plural": "toys"}, "versions": [version]}
    return thing("CustomResourceDefinition", f"toys.{group}", "apiextensions.k8s.io/v1", spec=spec)


def actions(outcome):
    return [(change.action, change.subject.split()[-1].split("/")[-1]) for change in outcome.changes]
