#include "dataplane/gathering.h"

#include "dataplane/braid.h"

#include <endian.h>
#include <string.h>

void gathering_add(struct bond *bond, struct stream *strand)
{
    strand->is_strand = strand->awaits_head = true;
    pthread_mutex_lock(&bond->lock);
    strand->loose.is_listed = true;
    LIST_INSERT_HEAD(&bond->loose_strands, strand, loose.in_bond);
    pthread_mutex_unlock(&bond->lock);
}

static void unlist(struct stream *strand)
{
    LIST_REMOVE(strand, loose.in_bond);
    strand->loose.is_listed = false;
}

/* Takes one strand of the braid for each core, if all are there. */
static bool take_strands(struct bond *bond, uint64_t id, struct stream **strands, unsigned count)
{
    for (struct stream *strand = LIST_FIRST(&bond->loose_strands); strand != NULL;
         strand = LIST_NEXT(strand, loose.in_bond)) {
        if (strand->loose.head_cost > 0 && strand->loose.id == id)
            strands[strand->core->index] = strand;
    }
    for (unsigned i = 0; i < count; i++)
        if (strands[i] == NULL)
            return false;
    for (unsigned i = 0; i < count; i++)
        unlist(strands[i]);
    return true;
}

static void gather(struct bond *bond, struct stream *strand, const struct chunk *head)
{
    uint64_t id;
    memcpy(&id, head->data, BRAID_ID_SIZE);
    id = le64toh(id);

    struct stream *strands[DATAPLANE_CORES_MAX] = {0};
    unsigned count = bond->size;
    pthread_mutex_lock(&bond->lock);
    strand->loose.id = id;
    strand->loose.head_cost = chunk_cost(head->length);
    bool is_whole = take_strands(bond, id, strands, count);
    pthread_mutex_unlock(&bond->lock);
    if (!is_whole)
        return;
    /* Only now, for this tells each strand's core that it has an owner. */
    for (unsigned i = 0; i < count; i++)
        stream_consumed(strands[i], strands[i]->loose.head_cost);
    bond->shared->on_stream(bond->shared->context, braid_accept(strands, count, id), bond->site,
                            head->data + BRAID_ID_SIZE, head->length - BRAID_ID_SIZE);
}

void gathering_hear_head(struct bond *bond, struct stream *strand, struct chunk *head)
{
    strand->awaits_head = false;
    if (head->length >= BRAID_ID_SIZE && head->length <= BRAID_ID_SIZE + STREAM_GREETING_MAX)
        gather(bond, strand, head);
    else
        gathering_withdraw(bond, strand);
    chunk_unref(head);
}

void gathering_withdraw(struct bond *bond, struct stream *strand)
{
    pthread_mutex_lock(&bond->lock);
    bool was_loose = strand->loose.is_listed;
    if (was_loose)
        unlist(strand);
    pthread_mutex_unlock(&bond->lock);
    if (was_loose)
        stream_close(strand, "a stream began without a greeting");
}
