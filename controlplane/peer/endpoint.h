/* IPv4 and IPv6 socket addresses. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

socklen_t endpoint_size(const struct sockaddr_storage *address);

/* Ports are in host order. */
uint16_t endpoint_port(const struct sockaddr_storage *address);
void endpoint_set_port(struct sockaddr_storage *address, uint16_t port);

/* Turns an IPv4 address in its IPv6-mapped form into a plain one. */
void endpoint_unmap(struct sockaddr_storage *address);

/* The family that a socket bound to `local` can reach: AF_UNSPEC for [::], which reaches both. */
int endpoint_reach(const struct sockaddr_storage *local);

/* The same for all addresses that one party easily has: an IPv4 address, or an IPv6 /64. */
uint64_t endpoint_origin(const struct sockaddr_storage *address);

/* HOST, and HOST:PORT or [HOST]:PORT. The caller g_free()s them. */
char *endpoint_host(const struct sockaddr_storage *address);
char *endpoint_text(const struct sockaddr_storage *address);
