# What nic/ adds to libspate.a: the compiled BPF filter, and DPDK.

NIC := $(BUILD)/obj/nic
BPF_CC ?= clang
OBJCOPY ?= objcopy

$(NIC)/filter.bpf.o: nic/filter.bpf.c nic/filter.h
	@mkdir -p $(@D)
	$(BPF_CC) -target bpf -O2 -g -fdebug-compilation-dir=. -Wall -Wextra -Werror -I. \
		-idirafter /usr/include/$(shell $(CC) -print-multiarch) -c -o $@ $<

$(NIC)/filter_image.o: nic/filter_image.S $(NIC)/filter.bpf.o
	$(CC) -DFILTER_OBJECT='"$(NIC)/filter.bpf.o"' -c -o $@ $<

# DPDK is linked statically: its shared form loads every installed driver at each start. It goes in
# as one object, because nothing refers to a driver by name. Calls to the functions that hooks.h
# replaces are renamed on the way.
DPDK_PARTS := eal kvargs telemetry ring rcu stack hash mempool mbuf net meter ethdev \
	bus_vdev mempool_ring mempool_stack net_af_xdp net_memif \
	pci bus_pci timer security cryptodev common_iavf \
	net_bnxt net_e1000 net_ena net_i40e net_iavf net_ice net_igc net_ixgbe net_virtio net_vmxnet3
DPDK_HOOKS_eal := mkdir nanosleep
DPDK_HOOKS_net_af_xdp := bpf_object__open_file bpf_object__load bpf_xdp_attach bpf_xdp_detach \
	xsk_socket__create xsk_socket__delete xsk_umem__delete ioctl
DPDK_HOOKS_net_memif := rte_intr_callback_register rte_intr_callback_unregister \
	rte_intr_callback_unregister_pending
DPDK_DIRECTORY := $(shell pkg-config --variable=libdir libdpdk)

# A DPDK that no longer calls a hooked function fails here, rather than run without the hook.
$(NIC)/dpdk/%.o: $(DPDK_DIRECTORY)/librte_%.a nic/rules.mk
	@mkdir -p $(@D)
	@$(LD) -r --whole-archive -o $@.whole $<
	@for name in $(DPDK_HOOKS_$*); do nm -u $@.whole | grep -qw $$name || \
		{ echo "$< does not call $$name, which nic/hooks.h replaces" >&2; exit 1; }; done
	@$(OBJCOPY) $(foreach name,$(DPDK_HOOKS_$*),--redefine-sym $(name)=hook_$(name)) $@.whole $@
	@rm $@.whole

$(NIC)/dpdk.o: $(DPDK_PARTS:%=$(NIC)/dpdk/%.o)
	$(LD) -r -o $@ $^

$(BUILD)/libspate.a: $(NIC)/filter_image.o $(NIC)/dpdk.o
LIBS := $(filter-out -lrte_%,$(LIBS)) -lnuma
