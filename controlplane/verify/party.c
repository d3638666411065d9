/* A master's dealings with one target. */
#include "controlplane/verify/audit.h"

#include "controlplane/task/target.h"
#include "controlplane/verify/findings.h"
#include "controlplane/verify/scope.h"
#include "controlplane/verify/suspects.h"

#include <errno.h>

static struct party *party_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct party, exchange);
}

struct target *party_target(const struct party *party)
{
    const GPtrArray *targets = party->audit->steward->outflow->targets;

    for (guint i = 0; i < targets->len; i++) {
        struct target *target = targets->pdata[i];

        if (target->route == party->route)
            return target;
    }
    return NULL;
}

bool party_is_live(struct party *party)
{
    if (!audit_is_live(party->audit))
        return false;
    if (!party->failure && !party_target(party))
        party_fail(party, "the task was changed or removed during the verify");
    return !party->failure;
}

void party_close(struct party *party)
{
    g_autoptr(GList) requests = g_hash_table_get_values(party->requests);

    exchange_close(&party->exchange, NULL);
    g_queue_clear_full(&party->pages, sheet_free);
    g_hash_table_steal_all(party->requests);
    for (const GList *link = requests; link; link = link->next) {
        g_autofree struct request *request = link->data;

        request->answered(request->context, party, NULL);
    }
}

void party_fail(struct party *party, const char *reason)
{
    if (party->failure)
        return;
    party->failure = g_strdup(reason);
    party_close(party);
    audit_wake(party->audit);
}

void party_ask(struct party *party, struct sheet *sheet,
               void (*answered)(void *context, struct party *party, struct sheet *answer),
               void *context)
{
    struct request *request = g_new(struct request, 1);

    sheet->number = ++party->audit->last_request;
    *request = (struct request){sheet->number,
                                sheet->kind == SHEET_LOOK ? SHEET_PORTRAITS : SHEET_OUTCOMES,
                                sheet->count, answered, context};
    g_hash_table_insert(party->requests, &request->number, request);
    sheet_send(&party->exchange, sheet);
}

bool party_has_room(const struct party *party)
{
    struct stream *stream = party->exchange.stream;

    /* Sheets must not pile up before a target that does not read them. */
    if (stream && stream_room(stream) == 0) {
        stream_want_room(stream, 1);
        return false;
    }
    return suspects_have_room(party->suspects) && findings_have_room(party->audit);
}

static bool take_answer(struct party *party, struct sheet **sheet)
{
    struct request *request = g_hash_table_lookup(party->requests, &(*sheet)->number);

    if (!request || request->answer_kind != (*sheet)->kind || request->count != (*sheet)->count)
        return false;
    g_hash_table_steal(party->requests, &request->number);
    request->answered(request->context, party, g_steal_pointer(sheet));
    g_free(request);
    return true;
}

static void take_welcome(struct party *party, const struct sheet *sheet)
{
    party->welcomed = true;
    party->pairing = (struct pairing){party->audit->steward->store->is_flat,
                                      sheet->flags & SHEET_FLAT, sheet->flags & SHEET_WRITABLE};
    if (party->audit->keys) {
        struct sheet *bounds = scope_to_sheet(party->audit->keys);

        sheet_send(&party->exchange, bounds);
        sheet_free(bounds);
    }
    if (party->pairing.target_is_writable && party->audit->request.extras)
        party_fail(party, "it is writable, so its extras are its users' files, and moving them "
                          "would delete them at other sites; leave out --extras");
}

static bool says_root_is_missing(const struct sheet *sheet)
{
    for (size_t i = 0; i < sheet->count; i++) {
        if ((sheet->portraits ? sheet->portraits[i].error : sheet->keys[i].error) == -ENOMEDIUM)
            return true;
    }
    return false;
}

/* May take over the sheet. */
static bool take(struct party *party, struct sheet **sheet)
{
    enum sheet_kind kind = (*sheet)->kind;

    if ((kind == SHEET_WELCOME) == party->welcomed)
        return false;
    if (kind == SHEET_WELCOME) {
        take_welcome(party, *sheet);
    } else if (says_root_is_missing(*sheet)) {
        party_fail(party, store_strerror(-ENOMEDIUM));
    } else if (kind == SHEET_LISTED) {
        party->listed = true;
    } else if (kind == SHEET_PAGE && !party->listed && party->page_count < PAGES_MAX) {
        party->page_count++;
        g_queue_push_tail(&party->pages, g_steal_pointer(sheet));
    } else {
        return take_answer(party, sheet);
    }
    return true;
}

static bool receive(struct exchange *exchange, struct chunk *chunk, struct message *message)
{
    struct party *party = party_of(exchange);
    struct sheet *sheet = sheet_receive(exchange, chunk, message, party->pairing.target_is_flat);
    bool is_sound = sheet && (!party_is_live(party) || take(party, &sheet));

    sheet_free(sheet);
    audit_wake(party->audit);
    return is_sound;
}

static void has_room(struct exchange *exchange)
{
    audit_wake(party_of(exchange)->audit);
}

static void ended(struct exchange *exchange, bool refused, const char *reason)
{
    g_autofree char *failure = g_strconcat(refused ? "" : "it cannot be reached: ", reason, NULL);

    party_fail(party_of(exchange), failure);
}

static const struct exchange_handlers handlers = {sheet_refuse_note, receive, has_room, ended};

void party_init(struct party *party, struct audit *audit, const struct target *target)
{
    enum purpose purpose = audit->keys ? PURPOSE_VERIFY_RANGES : PURPOSE_VERIFY;

    party->audit = audit;
    party->index = (size_t)(party - audit->parties);
    party->name = g_strdup(target->name);
    party->route = target->route;
    party->requests = g_hash_table_new(g_int64_hash, g_int64_equal);
    party->suspects = suspects_new();
    exchange_init(&party->exchange, audit->steward, &handlers);
    exchange_open(&party->exchange, target->peer,
                  &(struct greeting){.store = target->store, .purpose = purpose});
}

void party_clear(struct party *party)
{
    suspects_free(party->suspects);
    g_hash_table_unref(party->requests);
    g_free(party->failure);
    g_free(party->name);
}
