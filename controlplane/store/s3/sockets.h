/* libcurl's transfers and kept connections, driven by epoll. One thread's, but for the bell. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>
#include <stdint.h>

struct sockets {
    CURLM *multi;
    CURLSH *sessions; /* of TLS: a new connection resumes one, and checks no certificate */
    int epoll;
    int bell;
    unsigned kept_max;
    int64_t due_at;                            /* libcurl's timer */
    void (*on_socket)(CURL *easy, int socket); /* -1 when the transfer no longer waits on it */
};

/* Returns 0 or an error. Call sockets_close() either way. */
int sockets_open(struct sockets *sockets, unsigned kept_max, void (*on_socket)(CURL *, int));
void sockets_close(struct sockets *sockets);
/* Closes the kept connections. There must be no transfer. */
void sockets_hang_up(struct sockets *sockets);
/* Ends a wait, from any thread. */
void sockets_ring(struct sockets *sockets);
/* Waits for something to do, at most until a monotonic time in µs or INT64_MAX, and does it. */
void sockets_work(struct sockets *sockets, int64_t until);
