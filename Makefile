# make             build/spated and build/spate
# make programs    those, and every test and lab program
# make SANITIZE=1  the same under ASan and UBSan, in build/sanitize
# make FUZZ=1 fuzz the fuzz targets, with clang, in build/fuzz
# make man         the man pages, in build/man
# make install, make uninstall and make deb are in deploy/install.mk

ifdef FUZZ
BUILD ?= build/fuzz
CC := clang
# Optimizing would take three times as long to compile. The depth of the stack differs by run.
# Clang takes a variable that only cleans up for unused.
CFLAGS ?= -O0 -gline-tables-only
SANITIZERS := -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
	-fno-sanitize-coverage=stack-depth -fsanitize-address-globals-dead-stripping \
	-ffunction-sections -fdata-sections -Wno-missing-field-initializers -Wno-unused-variable
else ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
BUILD ?= build
CFLAGS ?= -O2 -g
HARDENING := -D_FORTIFY_SOURCE=2 -fstack-protector-strong
endif

CLI_PACKAGES := glib-2.0 jansson yaml-0.1 ncursesw
PACKAGES := $(CLI_PACKAGES) libdpdk libbpf libxdp liburing libisal libzstd openssl rocksdb \
	libevent libevent_openssl libevent_pthreads libcurl expat libnats libmongoc-1.0 yajl libsystemd

# Libraries' headers are system headers: their warnings are not ours to mend.
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(filter -I%,$(shell pkg-config --cflags $(PACKAGES))))
# Every x86-64 with AES-NI has SSE4.2, which DPDK's headers need. Libraries pick wider code at run time.
PROJECT_FLAGS := -std=gnu17 -march=nehalem -mtune=generic -D_GNU_SOURCE -I. $(PACKAGE_FLAGS) \
	-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -pthread
LINK = $(CC) $(CFLAGS) $(SANITIZERS) -pthread -Wl,--as-needed,-z,relro,-z,now $(LDFLAGS) -o $@ $^
# Linking the many test programs takes a third of the time with lld.
LINK_TEST = $(LINK) $(QUICK_LINKER) $(LIBS)
QUICK_LINKER := $(if $(shell command -v ld.lld),-fuse-ld=lld)
CLI_LIBS := $(shell pkg-config --libs $(CLI_PACKAGES)) -lm
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lIPSec_MB -lm

find = $(sort $(shell find $(1) -name '$(2)'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

CLI_SOURCES := $(call find,controlplane/cli controlplane/base,*.c)
SOURCES := $(filter-out controlplane/cli/% controlplane/main.c %.bpf.c, \
	$(call find,nic crypto dataplane controlplane,*.c))
# A file named *_test.c or *_main.c is a program. Other files under tests/ are shared by them.
PROGRAM_SOURCES := $(call find,tests,*_test.c) $(call find,tests perf,*_main.c)
support = $(filter-out $(PROGRAM_SOURCES),$(call find,$(1),*.c))
TEST_SUPPORT := $(filter-out tests/sim/sites/% tests/sim/volume/% tests/fuzz/%, \
	$(call support,tests))
PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(PROGRAM_SOURCES))
MAN_PAGES := $(patsubst docs/man/%.md,$(BUILD)/man/%,$(wildcard docs/man/*.md))

.PHONY: all man programs flags mutant-parts clean
.PRECIOUS: $(BUILD)/obj/%.o

all: $(BUILD)/spated $(BUILD)/spate

programs: all $(PROGRAMS)

$(BUILD)/spated: $(call objects,controlplane/main.c) $(BUILD)/libspate.a
	$(LINK) $(LIBS)

$(BUILD)/spate: $(call objects,$(CLI_SOURCES))
	$(LINK) $(CLI_LIBS)

man: $(MAN_PAGES)

$(BUILD)/man/%: docs/man/%.md deploy/man-page $(BUILD)/spate $(BUILD)/spated \
		deploy/prepare-nic $(wildcard docs/*.md)
	deploy/man-page $< $(BUILD) $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/libtests.a $(BUILD)/libspate.a
	@mkdir -p $(@D)
	$(LINK_TEST) -lcmocka

# A simulation comes before the library, and so can stand in for threads, disks and links.
simulation = $(call objects,$(call support,tests/sim/$(1)) tests/sim/world.c tests/sim/seeds.c) \
	$(BUILD)/libspate.a
$(filter $(BUILD)/tests/sim/sites/%,$(PROGRAMS)): $(BUILD)/%: $(BUILD)/obj/%.o $(call simulation,sites)
	@mkdir -p $(@D)
	$(LINK_TEST) -lcmocka

$(filter $(BUILD)/tests/sim/volume/%,$(PROGRAMS)): $(BUILD)/%: $(BUILD)/obj/%.o $(call simulation,volume)
	@mkdir -p $(@D)
	$(LINK_TEST) -lcmocka

# For tests/sim/mutate: what to link a changed object with, to replay $(SIMULATION) with it.
mutant-parts:
	@echo $(call objects,tests/sim/$(SIMULATION)/replay_main.c) $(call simulation,$(SIMULATION)) \
		-pthread -s -Wl,--as-needed $(QUICK_LINKER) $(LIBS_OF_$(SIMULATION))
LIBS_OF_sites = $(LIBS)
LIBS_OF_volume = $(shell pkg-config --libs glib-2.0 libisal libcrypto) -lIPSec_MB -lm

# The lab's instruments use nothing of Spate.
$(BUILD)/perf/delay_fs_main: INSTRUMENT_LIBS := -lfuse3
$(BUILD)/perf/objects_main $(BUILD)/perf/listing_main: INSTRUMENT_LIBS := $(LIBS)
INSTRUMENTS := delay_fs_main arrivals_main objects_main listing_main
$(addprefix $(BUILD)/perf/,$(INSTRUMENTS)): $(BUILD)/perf/%: $(BUILD)/obj/perf/%.o
	@mkdir -p $(@D)
	$(LINK) $(INSTRUMENT_LIBS)

$(BUILD)/perf/wan_main: $(call objects,perf/wan_main.c tests/sim/sim_path.c)
	@mkdir -p $(@D)
	$(LINK) -lm

$(BUILD)/perf/%: $(BUILD)/obj/perf/%.o $(BUILD)/libspate.a
	@mkdir -p $(@D)
	$(LINK) $(LIBS)

$(BUILD)/libspate.a: $(call objects,$(SOURCES))
$(BUILD)/libtests.a: $(call objects,$(TEST_SUPPORT))
$(BUILD)/%.a:
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(HARDENING) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# For clang-tidy and editors.
flags:
	@echo $(PROJECT_FLAGS)

clean:
	rm -rf $(BUILD)

-include nic/rules.mk
include deploy/install.mk
ifdef FUZZ
include tests/fuzz/rules.mk
endif
# The linters ask for the flags while a build is writing these.
ifneq ($(MAKECMDGOALS),flags)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
endif
