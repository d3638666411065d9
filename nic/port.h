/*
 * A port moves UDP datagrams in bursts, whatever is behind it: a kernel socket, AF_XDP, a NIC or
 * shared memory. One thread at a time may use a port. Only opening, port_wait and port_close block.
 *
 * Addresses are AF_INET or AF_INET6. A port never reports an IPv4 address in its IPv6-mapped form,
 * and zeroes what it does not fill.
 */
#pragma once

#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

enum {
    /* The most buffers that one port_reserve gives. */
    PORT_BURST_MAX = 64,
    /* No port carries a longer datagram. It fills a 9000-byte IPv4 packet. */
    PORT_DATAGRAM_MAX = 8972,
    PORT_GROUP_MAX = 16,
    PORT_WAIT_FOREVER = -1,
    /* What a kernel socket asks for. */
    PORT_RECEIVE_BUFFER = 16 << 20,
    /* Small enough that a slow interface pushes back before its queue drops. */
    PORT_SEND_BUFFER = 1 << 20,
};

enum port_drop {
    PORT_DROP_NO_ROUTE,    /* sending: no route, neighbour, link or memif partner */
    PORT_DROP_TOO_LONG,    /* sending: longer than the interface carries */
    PORT_DROP_SEND_FAILED, /* sending: refused by a firewall, a queue or the device */
    PORT_DROP_OVERFLOW,    /* receiving: the socket buffer or ring was full */
    PORT_DROP_MALFORMED,   /* receiving: empty, oversized or with bad headers */
    PORT_DROP_REASONS,
};

/* Totals since port_open. Bytes are UDP payload. */
struct port_counters {
    uint64_t sent_datagrams; /* committed, so those dropped in sending are among them */
    uint64_t sent_bytes;
    uint64_t received_datagrams;
    uint64_t received_bytes;
    uint64_t bypass_sent; /* the datagrams, of those above, that went round the kernel's stack */
    uint64_t bypass_received;
    uint64_t blocked; /* times that port_reserve had no room */
    uint64_t drops[PORT_DROP_REASONS];
};

/* What it points to is the port's, and is valid until the next port_receive or port_close. */
struct port_datagram {
    uint8_t *data; /* may be overwritten, to decrypt in place */
    size_t length;
    const struct sockaddr_storage *source;
    const struct in6_addr *local; /* the host that it was sent to, or zeroes; for port_vouch */
};

struct port;

/*
 * Opens "udp", "xdp:IFACE", "pci:ADDRESS,ip=CIDR[,gateway=IP]" or "memif:PATH" at the listen
 * address, where [::] takes IPv4 too and port 0 picks a free port. All but the first need
 * runtime_start first. On failure, returns a negative errno and writes a sentence for the user to
 * `error`; -EINVAL means that `spec` is malformed.
 *
 * It opens one for each of `count` cores (1 to PORT_GROUP_MAX). Port i has the number of port 0
 * plus i, gets the datagrams for that number, and is for the thread on core i of runtime.h. Each
 * must be served, even with nothing to do: it may pass datagrams on to the others. On failure none
 * is open.
 */
int port_open(const char *spec, const struct sockaddr_storage *listen, unsigned count,
              struct port **ports, char *error, size_t error_size);

/* Discards what is not yet sent. Takes NULL. No port of its group may be used afterwards. */
void port_close(struct port *port);

/* The listen address, with the port number that was picked. The pci port has its own host. */
const struct sockaddr_storage *port_address(const struct port *port);

/* True if the host of port_address is the port's own and not the kernel's: peers must be told. */
bool port_has_own_host(const struct port *port);

/*
 * Sending is reserve, fill, commit, any number of times, and then flush.
 *
 * Points `buffers` at up to `count` buffers of `size` bytes (1 to PORT_DATAGRAM_MAX), for datagrams
 * to `destination`. Returns how many, often fewer than asked, so call again after the commit.
 * 0 is back-pressure: keep the data, and port_wait returns when there is room. A destination that
 * cannot be reached gets buffers too; its datagrams are dropped and counted, as a network would.
 *
 * No other call on the port may come between a port_reserve that gave buffers and its port_commit.
 */
unsigned port_reserve(struct port *port, const struct sockaddr_storage *destination, size_t size,
                      unsigned count, uint8_t **buffers);

/*
 * Queues the first `count` reserved buffers, which may be none, and takes back the rest. All are
 * `size` bytes long but the last, which has `last_length` (1 to `size`). They may leave at once.
 */
void port_commit(struct port *port, unsigned count, size_t last_length);

/*
 * Sends what is queued. Call it on every turn of the loop; it is free when nothing is. What finds
 * no room stays queued for the next call, and port_wait returns when there is room.
 */
void port_flush(struct port *port);

/*
 * Fills up to `capacity` datagrams and returns how many. Only 0 says that nothing is waiting. UDP
 * checksums may be unchecked: the caller authenticates what it gets.
 */
unsigned port_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity);

/*
 * Says that a datagram is authentic. From then on, replies to its source leave from the address
 * that it was sent to. Receiving alone changes nothing, since anyone can forge a source.
 */
void port_vouch(struct port *port, const struct port_datagram *datagram);

/*
 * Flushes, then sleeps until there may be a datagram, or room after back-pressure, or `wake_fd` is
 * readable (-1 for none; it is not read), or the timeout passes. It may return early. Returns 1 if
 * `wake_fd` is readable, or else 0.
 *
 * The port also does its housekeeping here and in port_receive, so a loop may spin on that alone.
 * `lock`, which may be NULL, is released for the sleep itself.
 */
int port_wait(struct port *port, int wake_fd, int64_t timeout_microseconds, pthread_mutex_t *lock);
/*
 * Whether whoever takes that lock may send on the port. If this is no longer so afterwards, it must
 * wake the sleeper, which is not waiting for room.
 */
bool port_can_be_borrowed(const struct port *port);

/*
 * The longest datagram that leaves for `destination` in one piece, by the port's and the route's
 * MTU; a hop further on may carry less. 0 if there is no route now. It makes system calls, so ask
 * when a link starts or probes. Datagrams are never fragmented.
 */
size_t port_datagram_limit(struct port *port, const struct sockaddr_storage *destination);

/* About how many bytes of full datagrams can wait for port_receive before any is dropped. */
size_t port_receive_capacity(const struct port *port);

struct socket_buffers {
    size_t receive;
    size_t send;
};

/* What the kernel granted the port's socket; zeroes if it has none. Any thread. */
struct socket_buffers port_socket_buffers(const struct port *port);

/* May make a system call. */
void port_read_counters(struct port *port, struct port_counters *counters);

/* A name for status and metrics, such as "no_route". */
const char *port_drop_name(enum port_drop reason);
