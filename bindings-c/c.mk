# The C library, for the root Makefile to include. Cargo has built the workspace in PROFILE (release or debug).

PROFILE ?= release
PREFIX ?= /usr/local

C_OUT := target/$(PROFILE)/c
C_VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
C_SONAME := libmidrun.so.$(firstword $(subst ., ,$(C_VERSION)))
C_SHARED := target/$(PROFILE)/libmidrun_c.so
C_STATIC := target/$(PROFILE)/libmidrun_c.a
C_HEADER := bindings-c/include/midrun.h
# What `rustc --print native-static-libs` names. The install test links with it.
C_SYSTEM_LIBS := -lgcc_s -lutil -lrt -lpthread -lm -ldl -lc

C_COMPILE = $(CC) -std=c11 -D_POSIX_C_SOURCE=200809L -Wall -Wextra -pedantic -Werror -g -pthread \
	$(if $(filter release,$(PROFILE)),-O2) -Ibindings-c/include $(CFLAGS)
C_LINK = $(C_OUT)/$(C_SONAME) -Wl,-rpath,'$$ORIGIN' $(LDFLAGS)
C_LIBRARY := $(C_HEADER) $(C_OUT)/$(C_SONAME)
C_TESTS := $(wildcard bindings-c/tests/*.c)
C_EXAMPLES := $(patsubst examples/c/%.c,$(C_OUT)/example-%,$(wildcard examples/c/*.c))

.PHONY: build-c generate-c test-c test-real-c stress-c install

build-c: target/$(PROFILE)/subject-c $(C_EXAMPLES)

generate-c:
	MIDRUN_GENERATE=1 cargo test -p midrun-c --test header

test-c: $(C_OUT)/tests $(C_EXAMPLES)
	$(C_OUT)/tests
	bindings-c/tests/examples $(C_OUT)
	MAKE="$(MAKE)" CC="$(CC)" CXX="$(CXX)" bindings-c/tests/install $(PROFILE)

test-real-c: $(C_OUT)/real
	$(C_OUT)/real

# Threads that are alive at exit hold blocks that Valgrind calls possibly lost.
stress-c: $(C_OUT)/tests $(C_OUT)/tests-asan
	MIDRUN_STRESS=1 $(C_OUT)/tests-asan
	valgrind --quiet --error-exitcode=1 --fair-sched=yes --leak-check=full \
		--show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect $(C_OUT)/tests

install: $(C_SHARED) $(C_STATIC)
	packaging/c-library target/$(PROFILE) "$(DESTDIR)$(PREFIX)" "$(PREFIX)" "$(C_SYSTEM_LIBS)"

$(C_OUT)/$(C_SONAME): | $(C_SHARED)
	mkdir -p $(C_OUT)
	ln -sf ../$(notdir $(C_SHARED)) $@

target/$(PROFILE)/subject-c: tests/conformance/subjects/c_subject.c $(C_HEADER) $(C_STATIC)
	$(C_COMPILE) -o $@ $< $(C_STATIC) -Wl,--gc-sections $(C_SYSTEM_LIBS) $(LDFLAGS)

$(C_OUT)/example-%: examples/c/%.c $(C_LIBRARY)
	$(C_COMPILE) -o $@ $< $(C_LINK)

$(C_OUT)/real: tests/real-model/real.c $(C_LIBRARY)
	$(C_COMPILE) -o $@ $< $(C_LINK)

$(C_OUT)/tests $(C_OUT)/tests-asan: $(C_TESTS) bindings-c/tests/support.h $(C_LIBRARY)
	$(C_COMPILE) $(if $(findstring asan,$(@F)),-fsanitize=address) -o $@ $(C_TESTS) $(C_LINK)
