PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: setup setup-dev lock protos

# $(call install,PINS) brings .venv in line with one hashed requirements file.
define install
test -x .venv/bin/pip || $(PYTHON) -m venv .venv
.venv/bin/pip install --quiet --require-hashes --requirement $(1)
.venv/bin/pip install --quiet --no-deps --no-build-isolation --editable .
touch $@
endef

setup: .venv/.runtime
.venv/.runtime: requirements/runtime.txt pyproject.toml
	$(call install,$<)

setup-dev: .venv/.dev
.venv/.dev: requirements/dev.txt pyproject.toml
	$(call install,$<)

COMPILE = uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(COMPILE) requirements/dev.in --output-file requirements/dev.txt
	for pins in requirements/runtime.in services/requirements/*.in; do \
	  $(COMPILE) $$pins --constraints requirements/dev.txt --output-file $${pins%.in}.txt || exit; done

protos:
	python -m tools.protos
