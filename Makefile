PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Ansible refuses a locale that is not UTF-8, and a fresh machine has no other than this.
export LC_ALL := C.UTF-8

.PHONY: help setup setup-dev demo lab test lint pytest test-without-lab test-lab test-slow bench soak docs lock protos

help: ## list these commands
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 18

# Debian's own Python keeps pip's wheel in a package, which can be unpacked without root.
.venv/bin/pip:
ifeq ($(shell $(PYTHON) -c 'import ensurepip' 2>/dev/null && echo complete),complete)
	$(PYTHON) -m venv .venv
else
	$(PYTHON) -m venv --without-pip .venv
	-test $$(id -u) != 0 || apt-get --quiet update
	cd .venv && apt-get download python3-pip-whl && dpkg-deb --extract python3-pip-whl*.deb seed
	set -- .venv/seed/usr/share/python-wheels/pip-*.whl && .venv/bin/python $$1/pip install --quiet --no-index $$1
endif

.venv/.%: requirements/%.txt pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check --no-compile --require-hashes --requirement $<
	.venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	touch $@

setup: .venv/.runtime ## install Ansible, the collection and the services into .venv
setup-dev: .venv/.dev ## the same, with the linters and test tools

demo: setup ## run the main job on the lab, write metalwake-report.html, then clean up (needs root)
	python -m lab session $(LAB_OPTIONS) -- python -m lab.demo

lab: setup ## the same, but open a shell in the lab before it is cleaned up
	python -m lab session $(LAB_OPTIONS) -- sh -c 'python -m lab.demo; echo "Leave this shell to end the lab."; exec $${SHELL:-sh}'

# The lab's tests mostly wait for machines, so the rest runs beside them. The lab's output appears when it ends.
test: setup-dev ## everything that CI runs
	$(MAKE) --no-print-directory --jobs=2 --output-sync=target test-without-lab test-lab

test-without-lab:
	$(MAKE) --no-print-directory --jobs=1 lint pytest

lint: setup-dev ## linters, types, imports, generated files, docs and ansible-test sanity
	ruff check
	ruff format --check --quiet
	mypy
	lint-imports --no-cache --no-logo
	python -m tools.protos --check
	python -m tools.variables --check
	ansible-lint --offline </dev/null
	python -m tools.sanity </dev/null

pytest: setup-dev ## the tests that need no lab
	pytest --quiet --numprocesses=2 --dist=loadfile

ifeq ($(shell id -u),0)
test-lab: setup-dev ## molecule and the quick lab tests
	python -m lab.packages prometheus
	python -m lab session --timeout=2700 $(LAB_OPTIONS) -- sh -c 'molecule test && pytest --quiet tests/lab -m "not slow"' </dev/null
else
test-lab:
	@echo "Left out, because the lab needs root: the molecule scenario and tests/lab. Run: sudo make test-lab"
endif

test-slow: setup-dev ## the lab tests that take too long for CI
	python -m lab.packages buildah prometheus
	python -m lab.release
	python -m lab session --timeout=14400 $(LAB_OPTIONS) -- sh -c 'ansible-playbook site.yml && pytest tests/lab -m slow' </dev/null

bench: setup-dev ## measure each figure beside its baseline (ROWS="rpc wake" for some)
	python -m benchmarks $(ROWS) </dev/null

soak: setup-dev ## sleep and wake cycles with random faults (SOAKS=engine, simulated or real for one)
	python -m benchmarks.soak $(SOAKS) </dev/null

docs: setup-dev ## write the argument specs, role defaults and docs/variables.md from the settings classes
	python -m tools.variables

protos: setup-dev ## write the message classes of the .proto files
	python -m tools.protos

COMPILE = uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock: ## pin what the .in files name (after make setup-dev)
	$(COMPILE) requirements/dev.in --output-file requirements/dev.txt
	for pins in requirements/runtime.in services/requirements/*.in; do \
	  $(COMPILE) $$pins --constraints requirements/dev.txt --output-file $${pins%.in}.txt || exit; done
