# The commands that people type. CMakeLists.txt describes the build; docs/development.md explains the targets.

export JOBS ?= $(shell nproc)
# More than the cores of a small machine, since a black-box test spends most of its time waiting.
TEST_JOBS ?= 4
C_FILES ?= $(sort $(shell find $(wildcard src tests benchmarks) -name '*.[ch]'))

PREFIX ?= /usr/local

VENV := build/venv
WERROR := $(if $(filter true,$(CI)),ON,OFF)
CONFIGURE := cmake -S . -G Ninja -DTG_WERROR=$(WERROR) >/dev/null
NINJA := ninja -j $(JOBS)
CTEST := ctest -j $(JOBS) --output-on-failure --no-tests=error --timeout 120
PYTEST := $(VENV)/bin/pytest -q
BLACK_BOX := $(PYTEST) -n $(TEST_JOBS) --dist worksteal tests/cli
# Shows a table, and puts it between the two marks in a manual.
PUT_SCORES = @cat $(1); sed -i -e '/^<!-- scores -->/r $(1)' -e '/^<!-- scores -->/,/^<!-- end of scores -->/{/^<!--/!d}' $(2)

# Each step is parallel inside, and they share build folders.
.NOTPARALLEL:
.PHONY: all install uninstall package sanitized demo fuzzer fuzz test-fuzz \
        soak test-faults test-threads \
        benchmark benchmark-diagnosis benchmark-experiments benchmark-vectors benchmark-tools \
        clean deps deps-build test test-scripts test-release test-sanitized test-real lint lint-c lint-python lint-includes format

all: deps-build
	@$(CONFIGURE) -B build/release -DTG_TESTS=OFF -DTG_BENCHMARKS=OFF
	@$(NINJA) -C build/release tailgate
	@install -C build/release/tailgate build/tailgate

demo: all
	@build/tailgate demo

install: all
	@packaging/install.sh build/tailgate "$(DESTDIR)$(PREFIX)"

uninstall:
	@packaging/install.sh --remove "$(DESTDIR)$(PREFIX)"

package: all
	@scripts/deps.sh package
	@packaging/package.sh build/tailgate build/package

benchmark-tools: all $(VENV)/installed
	@scripts/deps.sh bench
	@$(CONFIGURE) -B build/release -DTG_BENCHMARKS=ON
	@$(NINJA) -C build/release

benchmark: benchmark-tools
	$(VENV)/bin/python benchmarks/run.py $(ARGS)
	$(if $(filter --quick --only,$(ARGS)),,$(VENV)/bin/python benchmarks/vectors.py $(filter --write,$(ARGS)))

benchmark-vectors: benchmark-tools
	$(VENV)/bin/python benchmarks/vectors.py $(ARGS)

# Seeds below 1000 are for tuning.
benchmark-diagnosis: all
	@$(CONFIGURE) -B build/release -DTG_BENCHMARKS=ON
	@$(NINJA) -C build/release diagnosis
	build/release/benchmarks/diagnosis 1000 100 >build/diagnosis.md 2>build/diagnosis-mistakes.txt
	$(call PUT_SCORES,build/diagnosis.md,docs/diagnose.md)

benchmark-experiments: all
	@$(CONFIGURE) -B build/release -DTG_BENCHMARKS=ON
	@$(NINJA) -C build/release contest
	build/release/benchmarks/contest >build/contest.md
	$(call PUT_SCORES,build/contest.md,docs/scoring.md)

clean:
	rm -rf build .mypy_cache .pytest_cache .ruff_cache

deps-build:
	@scripts/deps.sh build

deps: deps-build $(VENV)/installed
	@scripts/deps.sh test

$(VENV)/installed: requirements.txt
	@scripts/deps.sh test
	@echo "Installing the Python tools of $< into $(VENV)"
	@python3 -m venv --clear $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

test: lint test-scripts test-release test-sanitized

test-scripts: deps
	$(PYTEST) tests/scripts

test-release: all deps
	@$(CONFIGURE) -B build/release -DTG_TESTS=ON -DTG_BENCHMARKS=ON
	@$(NINJA) -C build/release
	cd build/release && $(CTEST)
	TAILGATE_BIN=build/tailgate $(BLACK_BOX)

sanitized: deps
	@$(CONFIGURE) -B build/sanitized -DTG_TESTS=ON -DTG_SANITIZE=address,undefined
	@$(NINJA) -C build/sanitized tailgate

test-sanitized: sanitized
	@$(NINJA) -C build/sanitized
	cd build/sanitized && $(CTEST)
	TAILGATE_BIN=build/sanitized/tailgate $(BLACK_BOX)

fuzzer: deps-build
	@scripts/deps.sh fuzz
	@CC=clang $(CONFIGURE) -B build/fuzz -DTG_WERROR=OFF -DTG_SANITIZE=address,undefined,fuzzer-no-link
	@$(NINJA) -C build/fuzz fuzz

test-fuzz: fuzzer
	scripts/fuzz.sh build/fuzz/tests/fuzz/fuzz short $(TARGET)

fuzz: fuzzer
	scripts/fuzz.sh build/fuzz/tests/fuzz/fuzz $(or $(SECONDS),600) $(TARGET)

test-real: all sanitized
	@scripts/program.sh llama-server >/dev/null
	@scripts/program.sh ollama >/dev/null
	@scripts/program.sh postgres >/dev/null
	@scripts/program.sh mlflow >/dev/null
	@scripts/deps.sh real
	TAILGATE_BIN=build/tailgate $(PYTEST) tests/real $(ARGS)
	TAILGATE_BIN=build/sanitized/tailgate $(PYTEST) tests/real --ignore tests/real/test_install.py $(ARGS)

soak: all
	python3 benchmarks/soak.py $(if $(REQUESTS),--requests $(REQUESTS))

test-faults: all deps
	TAILGATE_BIN=build/tailgate $(PYTEST) -n $(JOBS) tests/faults $(ARGS)

test-threads: deps
	@$(CONFIGURE) -B build/threads -DTG_SANITIZE=thread
	@$(NINJA) -C build/threads tailgate
	TAILGATE_BIN=build/threads/tailgate $(BLACK_BOX) $(ARGS)

lint: lint-includes lint-python lint-c

lint-includes: deps
	$(VENV)/bin/python scripts/check_includes.py

lint-python: deps
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

lint-c: deps
	@$(CONFIGURE) -B build/release -DTG_TESTS=ON -DTG_BENCHMARKS=ON
	@scripts/lint_c.sh build/release $(C_FILES)

format: deps
	@"$$(scripts/program.sh clang-format)" -i $(C_FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format
