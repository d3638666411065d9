#include "controlplane/peer/link_status.h"

#include "controlplane/base/text.h"
#include "controlplane/peer/endpoint.h"

/* Some cores may have let go of a link that has just ended. */
static bool is_up(const struct link_report *link)
{
    for (unsigned i = 0; i < link->statistics.connection_count; i++)
        if (!link->statistics.connections[i].is_confirmed)
            return false;
    return link->hello != NULL;
}

static void add_connections(json_t *list, const struct link_report *link)
{
    for (unsigned i = 0; i < link->statistics.connection_count; i++) {
        const struct link_connection *connection = &link->statistics.connections[i];
        g_autofree char *address = endpoint_text(&connection->address);
        g_autofree char *member =
            link->hello->member ? text_escape(link->hello->member_name) : NULL;

        json_array_append_new(list,
                              json_pack("{ss sI sI ss*}", "udp_address", address, "sent_bytes",
                                        (json_int_t)connection->sent_bytes, "received_bytes",
                                        (json_int_t)connection->received_bytes, "member", member));
    }
}

static void add_figures(struct link_statistics *sums, const struct link_statistics *link)
{
    sums->sent_bytes += link->sent_bytes;
    sums->received_bytes += link->received_bytes;
    sums->sent_packets += link->sent_packets;
    sums->lost_packets += link->lost_packets;
    sums->moves += link->moves;
    sums->rtt_microseconds = MAX(sums->rtt_microseconds, link->rtt_microseconds);
    if (sums->packet_size == 0 || (link->packet_size != 0 && link->packet_size < sums->packet_size))
        sums->packet_size = link->packet_size;
}

void link_status_fill(json_t *peer, const struct link_report *links, size_t count)
{
    struct link_statistics sums = {0};
    json_t *connections = json_array();

    for (const struct link_report *link = links; link < links + count; link++) {
        add_figures(&sums, &link->statistics);
        if (is_up(link))
            add_connections(connections, link);
    }

    json_t *first_address = json_object_get(json_array_get(connections, 0), "udp_address");
    double loss = (double)sums.lost_packets / (double)MAX(sums.sent_packets, 1);

    json_object_update_new(
        peer, json_pack("{sO? sI sf sf sI sI sI so}", "udp_address", first_address, "moves",
                        (json_int_t)sums.moves, "rtt_ms", (double)sums.rtt_microseconds / 1000,
                        "loss", loss, "packet_size", (json_int_t)sums.packet_size, "sent_bytes",
                        (json_int_t)sums.sent_bytes, "received_bytes",
                        (json_int_t)sums.received_bytes, "connections", connections));
    json_object_set_new(peer, "sent_packets", json_integer((json_int_t)sums.sent_packets));
    json_object_set_new(peer, "lost_packets", json_integer((json_int_t)sums.lost_packets));
}
