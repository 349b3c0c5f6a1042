"""The descheduler's Deployment."""

from __future__ import annotations

import re

import yaml

from ....module_utils.cluster.client import Object
from ....module_utils.names import MAY_SLEEP_LABEL
from ... import manifests as make
from ...component import Component
from ...images import DESCHEDULER_SURVIVES_ONE_NODE, default_images, mirrored
from ...read_settings import is_enabled
from ...site import Plan, Site
from ..autoscaler.settings import AutoscalerSettings
from .policy import build_policy, has_gpu
from .settings import DeschedulerSettings

_NAME = "metalwake-descheduler"
_PORT = 10258
_RULES = (
    make.rule("", "nodes namespaces pods persistentvolumeclaims", "get list watch"),
    make.rule("", "pods/eviction", "create"),
    make.rule("scheduling.k8s.io", "priorityclasses", "get list watch"),
    make.rule("policy", "poddisruptionbudgets", "get list watch"),
    make.rule("events.k8s.io", "events", "create update patch"),
)


def plan(site: Site, settings: DeschedulerSettings) -> Plan:
    if existing := site.existing_install("descheduler"):
        return Plan.already_installed(existing, "descheduler")
    result = Plan()
    balance = settings.balance == "always" or (settings.balance == "auto" and not _is_autoscaled(site))
    if settings.balance == "auto" and not balance:
        result.notes.append(
            "Balancing is off: it would spread pods onto the machines that the autoscaler is emptying. To turn it on "
            "anyway, set descheduler_balance: always."
        )
    if settings.spare_gpu_pods and all(map(has_gpu, site.nodes)):
        result.warnings.append(
            "The descheduler will evict nothing: to spare GPU pods it moves pods only to nodes without a GPU, and "
            "there is none. Set descheduler_spare_gpu_pods: false, or descheduler_enabled: false."
        )
    image = site.image("descheduler", settings.image)
    always_on = len(site.nodes) - sum(machine.may_sleep for machine in site.machines)
    if not settings.image and always_on < 2 and site.minor < DESCHEDULER_SURVIVES_ONE_NODE:
        image = mirrored(default_images(DESCHEDULER_SURVIVES_ONE_NODE)["descheduler"], site.shared.registry_mirror)
        result.notes.append(f"Using {image}: the release for this cluster crashes while only one node is Ready.")
    tag = re.search(r":v?0\.(\d+)\.", image)
    text = yaml.safe_dump(build_policy(site, settings, int(tag[1]) if tag else site.minor, balance), sort_keys=False)
    result.objects = [
        *make.rbac(site, _NAME, _RULES),
        make.config_map(_NAME, {"policy.yaml": text}),
        make.deployment(site, _NAME, _pod(settings, image), restart_on=text),
    ]
    if settings.metrics:
        # Its certificate is self-signed, and new at each start.
        monitor = make.service_monitor(site, _NAME, scheme="https", tlsConfig={"insecureSkipVerify": True})
        result.objects += [make.metrics_service(_NAME, _PORT), *monitor]
    return result


def _pod(settings: DeschedulerSettings, image: str) -> Object:
    container: Object = {
        "name": "descheduler",
        "image": image,
        "command": ["/bin/descheduler"],
        "args": [
            "--policy-config-file=/policy/policy.yaml",
            f"--descheduling-interval={settings.interval}",
            f"--dry-run={str(settings.dry_run).lower()}",
            "--v=3",
        ],
        "ports": [{"name": "metrics", "containerPort": _PORT}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": "metrics", "scheme": "HTTPS"}, "periodSeconds": 3},
        "resources": settings.resources,
        "securityContext": make.hardened(),
        "volumeMounts": [make.mount("policy", "/policy", read_only=True)],
    }
    container["livenessProbe"] = {**container["readinessProbe"], "periodSeconds": 30, "timeoutSeconds": 5}
    stays_on = {"matchExpressions": [{"key": MAY_SLEEP_LABEL, "operator": "DoesNotExist"}]}
    return {
        "serviceAccountName": _NAME,
        "priorityClassName": "system-cluster-critical",
        "affinity": {
            "nodeAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": stays_on}]
            }
        },
        "tolerations": [
            {"key": key, "operator": "Exists"}
            for key in ("node-role.kubernetes.io/control-plane", "CriticalAddonsOnly")
        ],
        "containers": [container],
        "volumes": [make.config_volume("policy", _NAME)],
    }


def _is_autoscaled(site: Site) -> bool:
    sleepers = [machine for machine in site.machines if machine.may_sleep]
    return any(is_enabled(AutoscalerSettings, m.variable) for m in sleepers) or bool(
        site.existing_install("cluster-autoscaler")
    )


COMPONENT = Component(DeschedulerSettings, plan)
