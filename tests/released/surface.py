"""Reads the public surface from outside. What these functions gave for the release is in data/surface."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import jinja2
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.released.adapter import CHECKOUT, run_to_end

DATA = Path(__file__).with_name("data")
PROGRAMS = Path(sys.executable).parent
COLLECTION = "metalwake.k8s"

_SPY = Path(__file__).with_name("spy.py")
_EXACT = ("default", "value")


def load(name):
    return json.loads((DATA / f"{name}.json").read_text())


def broken(released, present, where=""):
    """What `present` has lost or changed. It may have more keys and longer lists, but no other default."""
    if isinstance(released, dict) and isinstance(present, dict):
        found = [f"{where}/{key} is gone" for key in released if key not in present]
        for key, now in present.items():
            if key not in released:
                required = isinstance(now, dict) and now.get("required") is True and where.endswith("/options")
                found += [f"{where}/{key} is new, and required"] if required else []
            elif key in _EXACT and released[key] != now:
                found.append(f"{where}/{key} was {released[key]!r}, and is {now!r}")
            else:
                found += broken(released[key], now, f"{where}/{key}")
        return found
    if isinstance(released, list) and isinstance(present, list):
        if where.endswith("/choices") and present and not released:
            return [f"{where} took any value, and is now {present!r}"]
        return [f"{where} has lost {item!r}" for item in released if item not in present]
    return [] if released == present else [f"{where} was {released!r}, and is {present!r}"]


def run(*command, stdin="", **variables):
    """With no cluster and no Ansible settings but the checkout's, whatever the caller's environment holds."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("K8S_AUTH_", "ANSIBLE_"))}
    environment = {**inherited, "KUBECONFIG": "/nowhere", "LC_ALL": "C.UTF-8", "ANSIBLE_NOCOLOR": "1", **variables}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return run_to_end(list(map(str, command)), 300, stdin_text=stdin, cwd=CHECKOUT, env=environment, **pipes)


def output_of(program, *arguments, **variables):
    done = run(PROGRAMS / program, *arguments, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _spy(folder, *command, **options):
    notes = folder / "notes"
    notes.write_text("")
    done = run(sys.executable, _SPY, notes, *command, **options)
    assert notes.read_text(), done.stdout + done.stderr
    return {name: found for line in notes.read_text().splitlines() for name, found in json.loads(line).items()}


def _yaml(path):
    return yaml.safe_load((CHECKOUT / path).read_text())


def _options(declared):
    return {name: _option(option) for name, option in declared.items()}


def _option(option):
    found = {"type": option.get("type", "str"), "required": option.get("required", False)}
    found |= {"default": option.get("default"), "choices": list(option.get("choices", []))}
    found |= {key: option[key] for key in ("elements", "aliases") if key in option}
    inner = option.get("options") or option.get("suboptions")
    return found | ({"options": _options(inner)} if inner else {})


def _returns(declared):
    return {
        name: {key: value[key] for key in ("type", "elements") if key in value}
        | ({"contains": _returns(value["contains"])} if "contains" in value else {})
        for name, value in (declared or {}).items()
    }


def role(name):
    options = _yaml(f"roles/{name}/meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    defaults = {variable: {"default": value} for variable, value in _yaml(f"roles/{name}/defaults/main.yml").items()}
    return {"options": _options(options), "defaults": defaults}


def documented(kind, names):
    pages = json.loads(output_of("ansible-doc", "--json", f"--type={kind}", *(f"{COLLECTION}.{n}" for n in names)))
    return {
        name.rpartition(".")[2]: {"options": _options(page["doc"]["options"]), "returns": _returns(page["return"])}
        for name, page in pages.items()
    }


def accepted(modules, folder):
    """By module, the argument spec against which it really checks its arguments."""
    actions = [name for name in modules if (CHECKOUT / f"plugins/action/{name}.py").exists()]
    tasks = [{f"{COLLECTION}.{name}": {"spy_on": name}, "ignore_errors": True} for name in actions]
    play = {"hosts": "all", "gather_facts": False, "vars": {"ansible_ssh_executable": "false"}, "tasks": tasks}
    (folder / "play.json").write_text(json.dumps([play]))
    specs = _spy(folder, "ansible.cli.playbook", "--check", "--inventory=host.invalid,", folder / "play.json")
    for name in set(modules) - set(actions):
        arguments = json.dumps({"ANSIBLE_MODULE_ARGS": {"spy_on": name, "_ansible_check_mode": True}})
        specs |= _spy(folder, f"ansible_collections.{COLLECTION}.plugins.modules.{name}", stdin=arguments)
    return {name: {"options": _options(spec)} for name, spec in specs.items()}


def action_groups():
    return _yaml("meta/runtime.yml")["action_groups"]


def tags(playbooks):
    listing = output_of("ansible-playbook", "--list-tags", *(f"{COLLECTION}.{name}" for name in playbooks))
    sections = re.findall(r"^playbook: .*/(\w+)\.yml$((?:\n(?!playbook: ).*)*)", listing, re.MULTILINE)
    listed = {name: " ".join(re.findall(r"TAGS: \[(.*)\]", text)) for name, text in sections}
    return {name: sorted(set(re.findall(r"\w+", words)) - {"always"}) for name, words in listed.items()}


def awx_artifacts():
    tasks = (task for play in _yaml("playbooks/status.yml") for task in play.get("tasks", []))
    stats = (task["ansible.builtin.set_stats"]["data"] for task in tasks if "ansible.builtin.set_stats" in task)
    return {name: list(value) for data in stats for name, value in data.items()}


def _texts(document):
    """Every string of a playbook, of those that it imports, and of the role on which all others depend."""
    if isinstance(document, dict):
        for key, value in document.items():
            if key.endswith("import_playbook"):
                yield from _texts(_yaml(f"playbooks/{value}"))
            elif key in ("roles", "ansible.builtin.import_role"):
                for file in sorted((CHECKOUT / "roles/metalwake/tasks").glob("*.yml")):
                    yield from _texts(_yaml(file))
            yield from _texts(value)
    elif isinstance(document, list):
        for item in document:
            yield from _texts(item)
    elif isinstance(document, str):
        yield document


def playbook_variables(playbook):
    """The variables that its templates read, each with the constants that they fall back to."""
    found = {}
    for text in _texts(_yaml(f"playbooks/{playbook}.yml")):
        template = jinja2.Environment().parse(text)
        for variable in template.find_all(jinja2.nodes.Name):
            found.setdefault(variable.name, [])
        for call in template.find_all(jinja2.nodes.Filter):
            if call.name == "default" and isinstance(call.node, jinja2.nodes.Name):
                found[call.node.name] += [one.value for one in call.args[:1] if isinstance(one, jinja2.nodes.Const)]
    return found


def downloads():
    """The keys of the filter's result, and what kind of value each has."""
    call = "msg={{ '1.34' | metalwake.k8s.downloads }}"
    said = output_of("ansible", "localhost", "-m", "debug", "-a", call, ANSIBLE_CALLBACK_RESULT_FORMAT="json")
    return {key: type(value).__name__ for key, value in json.loads(said.partition("=>")[2])["msg"].items()}


def flags(program, folder, **variables):
    """Each flag, and the value that it has when none is given."""
    return _spy(folder, PROGRAMS / program, **variables)["flags"]


def scrape(port):
    """The metric families on a loopback port. There are none until it answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as page:
            return list(text_string_to_metric_families(page.read().decode()))
    except OSError:
        return []


def metrics(families):
    """By the name of each series, its type and its labels. Of a label that is one of a few words, also those words."""
    found = {}
    for family in families:
        for sample in family.samples:
            labels = found.setdefault(sample.name, {"type": family.type, "labels": {}})["labels"]
            for label, value in sample.labels.items():
                words = [value] if label in ("cause", "clock", "kind", "reason", "state", "type") else []
                labels[label] = sorted({*labels.get(label, []), *words})
    return found
