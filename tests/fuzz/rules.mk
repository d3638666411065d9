# The fuzz targets, which tests/fuzz/run builds with `make FUZZ=1 fuzz`.

# Only what the targets run is compiled. The linker drops the functions that no target reaches, so
# what those would call need not be here. If it misses a symbol, add the file that has it.
FUZZED := $(wildcard dataplane/link/*.c) \
	$(addprefix dataplane/,chunk.c chunk_queue.c compression.c fifo.c slabs.c) \
	$(addprefix crypto/,gcm.c public_key.c replay.c seal.c) \
	$(addprefix nic/,address.c frame.c pages.c pci_spec.c responder.c) \
	$(wildcard $(addprefix controlplane/, \
		base/*.c base/checkup/*.c catalog/*.c config/*.c store/*.c volume/mirror/*.c \
		rpc/*.c \
		cluster/leases/member_entry.c cluster/leases/range_map.c cluster/relay/format.c \
		overwrite/patch.c delta/recipe.c \
		feed/mongodb_events.c feed/mounts.c feed/nats_progress.c \
		feed/s3_events.c nats/address.c \
		overwrite/message.c overwrite/packed.c overwrite/precedent.c \
		peer/hello.c probe/terms.c task/cascade_findings.c task/filter.c \
		verify/scope.c verify/sheet.c \
		$(addprefix store/dir/,acl.c bookmark.c memo.c moments.c node.c swap.c) \
		$(addprefix store/s3/,endpoint.c enrolment.c errand.c imprint.c layout.c listing.c \
			location.c multipart.c names.c object.c outcome.c profile.c request.c tags.c xml.c) \
		$(addprefix volume/nbd/,handshake.c outbox.c protocol.c session.c) \
		volume/disk/look.c volume/disk/slots.c)) \
	$(filter-out %/main.c,$(call find,controlplane/cli,*.c))

FUZZ_SOURCES := $(wildcard tests/fuzz/*_fuzz.c)
FUZZ_TARGETS := $(patsubst tests/fuzz/%_fuzz.c,$(BUILD)/%,$(FUZZ_SOURCES))

.PHONY: fuzz
fuzz: $(FUZZ_TARGETS)

$(BUILD)/libfuzzed.a: $(call objects,$(FUZZED) $(filter-out $(FUZZ_SOURCES),$(wildcard tests/fuzz/*.c)))

$(FUZZ_TARGETS): $(BUILD)/%: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(BUILD)/libfuzzed.a
	$(LINK_TEST) -fsanitize=fuzzer -Wl,--gc-sections $(WRAPPED:%=-Wl,--wrap=%)

$(BUILD)/catalog: WRAPPED := database_read database_visit batch_put batch_commit
