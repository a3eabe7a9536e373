# The project's commands. CMake does the building.

JOBS := $(shell nproc)
PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest -q -rs -p no:cacheprovider

# Each takes a folder and CMake's options.
configure = cmake -S . -B $(1) -G Ninja $(2) >/dev/null
compile = $(configure) && cmake --build $(1) -j $(JOBS)

.PHONY: all demo check test test-sanitized sanitized test-programs conformance lint fuzz bench clean

all:
	@scripts/install-packages build
	@$(call compile,build)

demo: all
	build/ptsight top --watch strcmp -- build/wordcount 10

.PHONY: install uninstall deb test-install

# These two take PREFIX (/usr/local) and DESTDIR.
install: all
	@scripts/install build

uninstall:
	@scripts/install --remove

deb: all
	@scripts/install-packages deb
	cd build && cpack

# As root. It takes FOLDER, which must be new, RELEASE and WITH_TESTS=1.
test-install:
	@scripts/install-packages debootstrap
	scripts/test-install $(if $(WITH_TESTS),--with-tests) "$(or $(FOLDER),/var/tmp/ptsight-roots)" $(RELEASE)

# The quick tier: the unit tests in C, and a few tests of each folder.
check:
	@scripts/install-packages build check
	@$(call compile,build,-DPTSIGHT_TESTS=ON)
	ctest --test-dir build --output-on-failure --timeout 300 -j $(JOBS)
	$(PYTEST) -n $(JOBS) tests -m quick

# Under the sanitizers it runs the readers of users' files, and the quick tier of the rest.
READERS := $(addprefix tests/,fuzz input pack perfdata)
SANITIZED := PTSIGHT_BUILD=build/sanitized $(PYTEST) -n $(JOBS)

test: sanitized
	$(SANITIZED) $(READERS) -m 'not programs and not large'
	$(SANITIZED) tests $(addprefix --ignore=,$(READERS)) -m quick
	ctest --test-dir build --output-on-failure --timeout 300
	$(PYTEST) -n $(JOBS) tests -m 'not programs'

test-sanitized: sanitized
	$(SANITIZED) tests -m 'not programs and not large'

# Both builds, and the unit tests of that one.
sanitized:
	@scripts/install-packages build test
	@$(call compile,build,-DPTSIGHT_TESTS=ON)
	@$(call compile,build/sanitized,-DPTSIGHT_TESTS=ON -DPTSIGHT_SANITIZE=ON)
	ctest --test-dir build/sanitized --output-on-failure --timeout 300

test-programs:
	@scripts/install-packages build test programs
	@$(call compile,build,-DPTSIGHT_TESTS=ON)
	$(PYTEST) tests -m programs

# It takes LIBIPT, a checkout of intel/libipt.
conformance:
	$(if $(LIBIPT),,$(error name a checkout of intel/libipt: make conformance LIBIPT=FOLDER))
	@scripts/install-packages build conformance
	@$(call compile,build)
	$(PYTHON) tests/conformance/run.py build/ptsight "$(LIBIPT)" build/conformance

lint:
	@scripts/install-packages build test lint
	@$(call compile,build,-DPTSIGHT_TESTS=ON -DPTSIGHT_WERROR=ON)
	@$(call configure,build/lint-clang,-DPTSIGHT_TESTS=ON -DPTSIGHT_WERROR=ON -DCMAKE_C_COMPILER=clang)
	scripts/lint build/lint-clang

FUZZ_SECONDS := 600
FUZZ_TARGETS :=
FUZZ_OPTIONS := -DPTSIGHT_FUZZ=ON -DPTSIGHT_SANITIZE=ON -DCMAKE_C_COMPILER=clang
# The seeds come from the generators of these tests.
SEED_PATH := tests/support:tests/event:tests/flow:tests/input:tests/pack
fuzz:
	@scripts/install-packages build test fuzz
	@$(call compile,build,-DPTSIGHT_TESTS=ON)
	@$(call compile,build/fuzz,$(FUZZ_OPTIONS)) --target fuzz
	PYTHONPATH=$(SEED_PATH) $(PYTHON) tests/fuzz/run.py build/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench:
	@scripts/install-packages build test bench
	@$(call compile,build,-DPTSIGHT_TESTS=ON)
	PYTHONPATH=tests/support $(PYTHON) bench/bench.py build

clean:
	rm -rf build
