#include "controlplane/store/s3/sockets.h"

#include <errno.h>
#include <glib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    EVENTS_MAX = 128
};

static int on_interest(CURL *easy, curl_socket_t socket, int what, void *context, void *is_known)
{
    struct sockets *sockets = context;
    struct epoll_event event = {
        .events = (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
        .data.fd = socket,
    };
    bool is_wanted = what != CURL_POLL_REMOVE && event.events;
    if (is_wanted)
        epoll_ctl(sockets->epoll, is_known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, socket, &event);
    else if (is_known)
        epoll_ctl(sockets->epoll, EPOLL_CTL_DEL, socket, NULL);
    curl_multi_assign(sockets->multi, socket, is_wanted ? sockets : NULL);
    sockets->on_socket(easy, is_wanted ? socket : -1);
    return 0;
}

static int on_timer(CURLM *multi, long ms, void *context)
{
    (void)multi;
    struct sockets *sockets = context;
    sockets->due_at = ms < 0 ? INT64_MAX : g_get_monotonic_time() + ms * 1000;
    return 0;
}

void sockets_hang_up(struct sockets *sockets)
{
    curl_multi_cleanup(sockets->multi);
    sockets->multi = curl_multi_init();
    sockets->due_at = INT64_MAX;
    curl_multi_setopt(sockets->multi, CURLMOPT_SOCKETFUNCTION, on_interest);
    curl_multi_setopt(sockets->multi, CURLMOPT_SOCKETDATA, sockets);
    curl_multi_setopt(sockets->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(sockets->multi, CURLMOPT_TIMERDATA, sockets);
    curl_multi_setopt(sockets->multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    curl_multi_setopt(sockets->multi, CURLMOPT_MAXCONNECTS, (long)sockets->kept_max);
}

int sockets_open(struct sockets *sockets, unsigned kept_max, void (*on_socket)(CURL *, int))
{
    *sockets = (struct sockets){
        .sessions = curl_share_init(),
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .kept_max = kept_max,
        .on_socket = on_socket,
    };
    curl_share_setopt(sockets->sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    /* Each ring is an edge, so the bell need never be read. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = sockets->bell};
    if (sockets->epoll < 0 || sockets->bell < 0 ||
        epoll_ctl(sockets->epoll, EPOLL_CTL_ADD, sockets->bell, &event) < 0)
        return -errno;
    sockets_hang_up(sockets);
    return sockets->multi ? 0 : -EMFILE;
}

void sockets_close(struct sockets *sockets)
{
    curl_multi_cleanup(sockets->multi);
    curl_share_cleanup(sockets->sessions);
    if (sockets->epoll >= 0)
        close(sockets->epoll);
    if (sockets->bell >= 0)
        close(sockets->bell);
}

void sockets_ring(struct sockets *sockets)
{
    eventfd_write(sockets->bell, 1);
}

static int ms_until(int64_t moment)
{
    if (moment == INT64_MAX)
        return -1;
    int64_t left = moment - g_get_monotonic_time();
    return left > 0 ? (int)((left + 999) / 1000) : 0;
}

void sockets_work(struct sockets *sockets, int64_t until)
{
    struct epoll_event events[EVENTS_MAX];
    int running;
    int count =
        epoll_wait(sockets->epoll, events, EVENTS_MAX, ms_until(MIN(until, sockets->due_at)));
    for (int i = 0; i < count; i++) {
        int ready = (events[i].events & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
                    (events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0);
        if (events[i].data.fd != sockets->bell)
            curl_multi_socket_action(sockets->multi, events[i].data.fd, ready, &running);
    }
    if (sockets->due_at <= g_get_monotonic_time()) {
        sockets->due_at = INT64_MAX;
        curl_multi_socket_action(sockets->multi, CURL_SOCKET_TIMEOUT, 0, &running);
        /* libcurl tells of its timer only when that changes, and may have found nothing due. */
        long ms = -1;
        curl_multi_timeout(sockets->multi, &ms);
        on_timer(sockets->multi, ms, sockets);
    }
}
