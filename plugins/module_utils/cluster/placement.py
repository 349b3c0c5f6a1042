"""The few scheduling rules needed to tell which machine a pod is tied to, and whether it could run there."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from ..engine.node import Taint
from .client import Object
from .quantity import parse_quantity

HOSTNAME_LABEL = "kubernetes.io/hostname"
NAME_FIELD = "metadata.name"

# The `nodeSelectorTerms` of an affinity: one of them must match.
Terms = Sequence[Object]


def own_constraints(spec: Object) -> list[Terms]:
    """What a pod's spec itself demands of a node. All must hold."""
    required = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
    )
    wanted = {**spec.get("nodeSelector", {}), **({NAME_FIELD: spec["nodeName"]} if spec.get("nodeName") else {})}
    equal = [
        [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}] for key, value in wanted.items()
    ]
    return [*equal, required["nodeSelectorTerms"]] if required else [*equal]


def rules_of(term: Object) -> list[Object]:
    return [*term.get("matchExpressions", []), *term.get("matchFields", [])]


def names_hosts(terms: Terms) -> bool:
    return all(
        any(rule["key"] in (HOSTNAME_LABEL, NAME_FIELD) and rule["operator"] == "In" for rule in rules_of(term))
        for term in terms
    )


def matches(terms: Terms, name: str, labels: Mapping[str, str]) -> bool:
    def holds(rule: Object) -> bool:
        value = name if rule["key"] == NAME_FIELD else labels.get(rule["key"])
        operator: str = rule["operator"]
        values: list[str] = rule.get("values", [])
        if operator in ("In", "NotIn"):
            return (value in values) == (operator == "In")
        if operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (operator == "Exists")
        try:
            return int(value or "") > int(values[0]) if operator == "Gt" else int(value or "") < int(values[0])
        except ValueError:
            return False

    return any(rules and all(map(holds, rules)) for rules in map(rules_of, terms))


def tolerates(spec: Object, taints: Iterable[Taint]) -> bool:
    def covers(toleration: Object, taint: Taint) -> bool:
        return (
            toleration.get("key", taint.key) == taint.key
            and toleration.get("effect", taint.effect) == taint.effect
            and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.value)
        )

    # A pod that names its node bypasses the scheduler.
    barring = ("NoExecute",) if spec.get("nodeName") else ("NoExecute", "NoSchedule")
    tolerations = spec.get("tolerations", [])
    return all(any(covers(one, taint) for one in tolerations) for taint in taints if taint.effect in barring)


def requests(spec: Object) -> dict[str, Decimal]:
    """As the scheduler counts them: the most that the pod needs at any one time."""
    running: dict[str, Decimal] = {"pods": Decimal(1)}
    moments = []
    for container in spec.get("initContainers", []):
        moments.append(_plus(running, _requests_of(container)))
        # A sidecar keeps running beside all that start after it.
        if container.get("restartPolicy") == "Always":
            running = moments[-1]
    for container in spec["containers"]:
        running = _plus(running, _requests_of(container))
    for moment in moments:
        running |= {resource: max(amount, running.get(resource, amount)) for resource, amount in moment.items()}
    return _plus(running | _plus({}, _requests_of(spec)), spec.get("overhead", {}))


def _requests_of(pod_or_container: Object) -> Mapping[str, str]:
    requested: Mapping[str, str] = pod_or_container.get("resources", {}).get("requests", {})
    return requested


def _plus(total: dict[str, Decimal], more: Mapping[str, str]) -> dict[str, Decimal]:
    return total | {resource: total.get(resource, Decimal(0)) + _requested(one) for resource, one in more.items()}


def _requested(amount: str) -> Decimal:
    """The API server has checked it, and takes larger exponents than we do."""
    try:
        return parse_quantity(amount)
    except ValueError:
        return Decimal("Infinity")


def has_room(wanted: Mapping[str, Decimal], allocatable: Mapping[str, str]) -> bool:
    return all(amount <= parse_quantity(allocatable.get(resource, "0")) for resource, amount in wanted.items())
