#include "controlplane/task/cascade_findings.h"

#include "controlplane/base/text.h"

enum {
    REPORT_MAX = 4 * CODEC_NUMBER_MAX + 2 * (FINDINGS_TEXT_MAX + 1),
};

static const char CUT_MARK[] = "...";

void findings_init(struct findings *findings)
{
    *findings = (struct findings){.here = g_string_new(NULL), .beyond = g_string_new(NULL)};
}

void findings_clear(struct findings *findings)
{
    g_string_free(findings->here, true);
    g_string_free(findings->beyond, true);
}

static void add_clause(GString *text, const char *clause)
{
    g_string_append_printf(text, "%s%s", text->len > 0 && clause[0] ? "; " : "", clause);
}

void findings_note(struct findings *findings, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *clause = g_strdup_vprintf(format, arguments);

    va_end(arguments);
    add_clause(findings->here, clause);
}

void findings_note_lag(struct findings *findings, const struct target *target)
{
    uint64_t keys = target->parked.count + target->held.count;
    g_autofree char *state =
        target->reason ? g_strdup_printf("unreachable (%s)", target->reason) : g_strdup("syncing");

    for (size_t kind = 0; kind < LANES; kind++)
        keys += target->lanes[kind].subtask.backlog_keys + target->lanes[kind].flights.keys;
    findings_note(findings, "task %s to %s is %s with %" G_GUINT64_FORMAT " %s pending",
                  target->task->name, target->name, state, keys, keys == 1 ? "key" : "keys");
}

void findings_merge(struct findings *findings, const struct findings *others, const char *peer)
{
    if (!peer) {
        add_clause(findings->here, others->here->str);
    } else if (others->here->len > 0) {
        g_autofree char *clause = g_strdup_printf("at %s, %s", peer, others->here->str);

        add_clause(findings->beyond, clause);
    }
    add_clause(findings->beyond, others->beyond->str);
    findings->relays = MIN(findings->relays + others->relays, UINT32_MAX);
    findings->moved |= others->moved;
    findings->broken |= others->broken;
}

bool findings_are_blank(const struct findings *findings)
{
    return findings->here->len == 0 && findings->beyond->len == 0;
}

char *findings_describe(const struct findings *findings)
{
    GString *line = g_string_new(findings->here->str);

    add_clause(line, findings->beyond->str);
    return g_string_free(line, line->len == 0);
}

static void send_table(struct exchange *exchange, const struct encoder *content)
{
    size_t size = encoded_length(content) + MESSAGE_TRAILER;
    struct chunk *chunk = chunk_take(dataplane_send_pool(exchange->steward->host.dataplane), size);
    struct encoder table = message_table(chunk, size, 0);

    encode_raw(&table, content->start, encoded_length(content));
    message_finish(chunk, MESSAGE_SIDELINE, &table);
    exchange_send(exchange, chunk);
    chunk_unref(chunk);
}

static bool was_read_whole(const struct message *message)
{
    return message->kind == MESSAGE_SIDELINE && !message->table.failed &&
           !decoder_has_more(&message->table);
}

void findings_request(struct exchange *exchange, uint64_t round)
{
    uint8_t buffer[sizeof(round)];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    encode_word(&out, round);
    send_table(exchange, &out);
}

bool findings_read_request(struct message *message, uint64_t *round)
{
    *round = decode_word(&message->table);
    return was_read_whole(message) && *round != 0;
}

static void encode_text(struct encoder *out, const GString *text)
{
    if (text->len <= FINDINGS_TEXT_MAX) {
        encode_string(out, text->str);
        return;
    }

    const char *end;

    /* Not in the middle of a character. */
    g_utf8_validate(text->str, FINDINGS_TEXT_MAX - (gssize)strlen(CUT_MARK), &end);
    encode_raw(out, text->str, (size_t)(end - text->str));
    encode_string(out, CUT_MARK);
}

static void decode_text(struct decoder *in, GString *text)
{
    g_autofree char *printable = text_printable(decode_string(in, FINDINGS_TEXT_MAX));

    g_string_assign(text, printable);
}

void findings_report(struct exchange *exchange, const struct findings *findings, bool final)
{
    uint8_t buffer[REPORT_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    encode_number(&out, final);
    encode_number(&out, findings->relays);
    encode_number(&out, findings->moved);
    encode_number(&out, findings->broken);
    encode_text(&out, findings->here);
    encode_text(&out, findings->beyond);
    send_table(exchange, &out);
}

bool findings_read_report(struct message *message, struct findings *findings, bool *final)
{
    struct decoder *in = &message->table;

    *final = decode_at_most(in, 1);
    findings->relays = decode_at_most(in, UINT32_MAX);
    findings->moved = decode_at_most(in, 1);
    findings->broken = decode_at_most(in, 1);
    decode_text(in, findings->here);
    decode_text(in, findings->beyond);
    return was_read_whole(message);
}

bool findings_reject_note(struct exchange *exchange, const struct note *note)
{
    (void)exchange;
    (void)note;
    return false;
}
