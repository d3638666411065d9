/*
 * Functions that DPDK calls in place of a library's. rules.mk renames the references in its copy of
 * DPDK, so no other code is affected. Each has the signature of the function that it replaces.
 */
#pragma once

#include <bpf/libbpf.h>
#include <rte_config.h>
#include <rte_interrupts.h>
#include <time.h>
#include <xdp/xsk.h>

/* The environment, in runtime.c. */
int hook_mkdir(const char *path, mode_t mode);
int hook_nanosleep(const struct timespec *duration, struct timespec *remaining);

/* The AF_XDP driver, in xdp_attach.c. */
struct bpf_object *hook_bpf_object__open_file(const char *path,
                                              const struct bpf_object_open_opts *options);
int hook_bpf_object__load(struct bpf_object *object);
int hook_bpf_xdp_attach(int interface, int program, __u32 flags,
                        const struct bpf_xdp_attach_opts *options);
int hook_bpf_xdp_detach(int interface, __u32 flags, const struct bpf_xdp_attach_opts *options);
int hook_xsk_socket__create(struct xsk_socket **socket, const char *interface, __u32 queue,
                            struct xsk_umem *memory, struct xsk_ring_cons *receive,
                            struct xsk_ring_prod *transmit, const struct xsk_socket_config *config);
void hook_xsk_socket__delete(struct xsk_socket *socket);
int hook_xsk_umem__delete(struct xsk_umem *memory);
int hook_ioctl(int socket, unsigned long command, ...);

/* The memif driver, in memif_control.c. */
int hook_rte_intr_callback_register(const struct rte_intr_handle *handle,
                                    rte_intr_callback_fn callback, void *argument);
int hook_rte_intr_callback_unregister(const struct rte_intr_handle *handle,
                                      rte_intr_callback_fn callback, void *argument);
int hook_rte_intr_callback_unregister_pending(const struct rte_intr_handle *handle,
                                              rte_intr_callback_fn callback, void *argument,
                                              rte_intr_unregister_callback_fn finish);
