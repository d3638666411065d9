/*
 * A letter travels in parts that fit the server's limit, on spate.TOKEN.call.MEMBER.CALL. Each
 * part:
 *
 *   format, kind   a byte each; these and the next keep their place in every format
 *   sender         a word
 *   count, the text's whole length, and this part's offset in it   numbers
 *   the part's bytes
 *
 * Publishing can block while a server is frozen, so a thread does it.
 */
#include "controlplane/cluster/calls/post.h"

#include "controlplane/base/codec.h"
#include "controlplane/cluster/calls/calls.h"
#include "controlplane/nats/subscription.h"

#include <inttypes.h>

enum {
    HEADER_MAX = 2 + 8 + 3 * CODEC_NUMBER_MAX,
    PART_MAX = 256 << 10,
    TEXT_MAX = CALL_TEXT_MIB_MAX << 20,
    /* Beyond this in either direction, letters are dropped; their calls notice that. */
    QUEUE_BYTES_MAX = 2 * TEXT_MAX,
    RENEWAL_PAUSE_US = 250000,
    LAST_FLUSH_MS = 200,
};

struct parcel {
    struct call_letter letter;
    size_t size;
    char text[];
};

struct tray {
    GAsyncQueue *parcels;
    _Atomic size_t bytes;
};

/* A text of which parts are still to come. */
struct assembly {
    uint64_t member;
    struct call_letter letter;
    GString *text;
};

struct calls_post {
    const struct hub *hub;
    void (*read)(void *context, const struct call_letter *letter);
    void *context;
    struct tray in;
    struct tray out;
    struct event *arrived;
    GThread *sender;
    atomic_bool is_closing;

    struct nats_subscription *subscription;
    /* The subscription's: a member sends one letter at a time, so one for each member. */
    GHashTable *assemblies;
    size_t assembled_bytes;
};

static void tray_put(struct tray *tray, const struct call_letter *letter, bool may_drop)
{
    const char *text = letter->text ? letter->text : "";
    size_t length = strlen(text);
    size_t size = sizeof(struct parcel) + length + 1;

    if (may_drop && tray->bytes + size > QUEUE_BYTES_MAX)
        return;

    struct parcel *parcel = g_malloc(size);
    *parcel = (struct parcel){*letter, size};
    parcel->letter.text = memcpy(parcel->text, text, length + 1);
    tray->bytes += size;
    g_async_queue_push(tray->parcels, parcel);
}

static void tray_release(struct tray *tray, struct parcel *parcel)
{
    tray->bytes -= parcel->size;
    g_free(parcel);
}

static void hand_in(struct calls_post *post, const struct call_letter *letter)
{
    tray_put(&post->in, letter, letter->member != post->hub->member);
    event_active(post->arrived, 0, 0);
}

static void hand_back(struct calls_post *post, uint64_t call, const char *reason)
{
    hand_in(post, &(struct call_letter){LETTER_RETURNED, .call = call, .text = reason});
}

/* What is sent meanwhile waits for the next turn, so that the loop's other work goes on. */
static void on_arrived(evutil_socket_t unused, short events, void *context)
{
    struct calls_post *post = context;

    (void)unused;
    (void)events;
    for (int left = g_async_queue_length(post->in.parcels); left > 0; left--) {
        struct parcel *parcel = g_async_queue_pop(post->in.parcels);

        post->read(post->context, &parcel->letter);
        tray_release(&post->in, parcel);
    }
}

static void free_assembly(void *data)
{
    g_string_free(((struct assembly *)data)->text, true);
    g_free(data);
}

static void drop_assembly(struct calls_post *post, uint64_t member)
{
    const struct assembly *assembly = g_hash_table_lookup(post->assemblies, &member);

    if (assembly)
        post->assembled_bytes -= assembly->text->len;
    g_hash_table_remove(post->assemblies, &member);
}

/* The letter that a part at `offset` goes on with. NULL if an earlier part was lost. */
static struct assembly *find_assembly(struct calls_post *post, const struct call_letter *letter,
                                      size_t offset)
{
    struct assembly *assembly = g_hash_table_lookup(post->assemblies, &letter->member);

    if (offset > 0 && assembly && assembly->text->len == offset &&
        assembly->letter.call == letter->call && assembly->letter.count == letter->count)
        return assembly;
    drop_assembly(post, letter->member);
    if (offset > 0)
        return NULL;
    assembly = g_new(struct assembly, 1);
    *assembly = (struct assembly){letter->member, *letter, g_string_new(NULL)};
    g_hash_table_insert(post->assemblies, &assembly->member, assembly);
    return assembly;
}

static void take_part(struct calls_post *post, struct call_letter *letter, struct decoder *in)
{
    letter->count = decode_number(in);

    size_t whole = decode_at_most(in, TEXT_MAX);
    size_t offset = decode_at_most(in, whole);
    size_t length = decoder_left(in);
    if (in->failed || letter->kind >= LETTER_KINDS || length > whole - offset)
        return;
    /* What members left unfinished when they died must not fill the room for good. */
    if (post->assembled_bytes + length > QUEUE_BYTES_MAX) {
        g_hash_table_remove_all(post->assemblies);
        post->assembled_bytes = 0;
    }

    struct assembly *assembly = find_assembly(post, letter, offset);
    if (!assembly)
        return;
    g_string_append_len(assembly->text, (const char *)in->at, (gssize)length);
    post->assembled_bytes += length;
    if (assembly->text->len < whole)
        return;
    letter->text = assembly->text->str;
    hand_in(post, letter);
    drop_assembly(post, letter->member);
}

/* A caller learns of the mismatch from the format of the reply. */
static void refuse_format(struct calls_post *post, const struct call_letter *letter, uint8_t format)
{
    g_autofree char *reason = g_strdup_printf(
        "it speaks format %u, and this member %d; run one version of spated on all members", format,
        CLUSTER_FORMAT);

    if (letter->kind == LETTER_ASK)
        tray_put(&post->out,
                 &(struct call_letter){LETTER_UNKNOWN, letter->member, .call = letter->call}, true);
    else
        hand_back(post, letter->call, reason);
}

static void on_message(void *context, natsMsg *message)
{
    struct calls_post *post = context;
    const char *last_token = strrchr(natsMsg_GetSubject(message), '.') + 1;
    struct call_letter letter = {.call = g_ascii_strtoull(last_token, NULL, 16)};

    if (natsMsg_IsNoResponders(message))
        hand_back(post, letter.call, "it is not connected to NATS");
    if (natsMsg_GetDataLength(message) == 0)
        return;

    struct decoder in =
        decoder_over(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    uint8_t format = decode_byte(&in);

    letter.kind = decode_byte(&in);
    letter.member = decode_word(&in);
    if (in.failed || letter.member == post->hub->member)
        return;
    if (format == CLUSTER_FORMAT)
        take_part(post, &letter, &in);
    else
        refuse_format(post, &letter, format);
}

static char *subject_of(const struct hub *hub, uint64_t member, const char *call)
{
    return g_strdup_printf("spate.%s.call.%016" PRIx64 ".%s", hub->token, member, call);
}

/* With a subject for the reply, the server says at once if the member is not there. */
static natsStatus publish(const struct hub *hub, const struct call_letter *letter)
{
    natsConnection *connection = nats_link_connection(hub->link);
    g_autofree char *call = g_strdup_printf("%016" PRIx64, letter->call);
    g_autofree char *subject = subject_of(hub, letter->member, call);
    g_autofree char *reply = subject_of(hub, hub->member, call);
    size_t whole = strlen(letter->text);
    size_t room =
        (size_t)CLAMP(natsConnection_GetMaxPayload(connection) - HEADER_MAX, HEADER_MAX, PART_MAX);
    size_t size = HEADER_MAX + MIN(whole, room);
    uint8_t *part = g_malloc(size);
    natsStatus status = NATS_OK;

    for (size_t offset = 0; status == NATS_OK && offset < MAX(whole, 1); offset += room) {
        struct encoder out = encoder_over(part, size);

        encode_byte(&out, CLUSTER_FORMAT);
        encode_byte(&out, (uint8_t)letter->kind);
        encode_word(&out, hub->member);
        encode_number(&out, letter->count);
        encode_number(&out, whole);
        encode_number(&out, offset);
        encode_raw(&out, letter->text + offset, MIN(whole - offset, room));

        int length = (int)encoded_length(&out);
        status = letter->kind == LETTER_ASK
                     ? natsConnection_PublishRequest(connection, subject, reply, part, length)
                     : natsConnection_Publish(connection, subject, part, length);
    }
    g_free(part);
    return status;
}

/* Without a subscription no reply could come. */
static bool listens(struct calls_post *post)
{
    return nats_link_connection(post->hub->link) &&
           nats_subscription_renew(post->subscription, NULL);
}

static void send_letter(struct calls_post *post, const struct call_letter *letter)
{
    bool has_left = listens(post) && publish(post->hub, letter) == NATS_OK;

    if (!has_left && letter->kind == LETTER_ASK)
        hand_back(post, letter->call, "this member is not connected to NATS");
}

static void *run_sender(void *context)
{
    struct calls_post *post = context;

    while (!post->is_closing || g_async_queue_length(post->out.parcels) > 0) {
        listens(post);

        struct parcel *parcel = g_async_queue_timeout_pop(post->out.parcels, RENEWAL_PAUSE_US);
        if (parcel && parcel->letter.kind < LETTER_KINDS)
            send_letter(post, &parcel->letter);
        if (parcel)
            tray_release(&post->out, parcel);
    }
    if (listens(post))
        natsConnection_FlushTimeout(nats_link_connection(post->hub->link), LAST_FLUSH_MS);
    return NULL;
}

struct calls_post *calls_post_open(struct event_base *base, const struct hub *hub,
                                   void (*read)(void *context, const struct call_letter *letter),
                                   void *context)
{
    struct calls_post *post = g_new(struct calls_post, 1);
    g_autofree char *subject = subject_of(hub, hub->member, "*");

    *post = (struct calls_post){
        .hub = hub,
        .read = read,
        .context = context,
        .in.parcels = g_async_queue_new_full(g_free),
        .out.parcels = g_async_queue_new_full(g_free),
        .arrived = event_new(base, -1, 0, on_arrived, post),
        .subscription = nats_subscription_new(hub->link, subject, on_message, post),
        .assemblies = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_assembly),
    };
    post->sender = g_thread_new("calls", run_sender, post);
    return post;
}

void calls_post_close(struct calls_post *post)
{
    post->is_closing = true;
    /* One of no kind only wakes the sender. */
    tray_put(&post->out, &(struct call_letter){.kind = LETTER_KINDS}, false);
    g_thread_join(post->sender);
    nats_subscription_free(post->subscription);
    g_hash_table_unref(post->assemblies);
    event_free(post->arrived);
    g_async_queue_unref(post->in.parcels);
    g_async_queue_unref(post->out.parcels);
    g_free(post);
}

void calls_post_send(struct calls_post *post, const struct call_letter *letter)
{
    if (letter->member == post->hub->member)
        hand_in(post, letter);
    else
        tray_put(&post->out, letter, true);
}
