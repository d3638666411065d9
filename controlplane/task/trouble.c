#include "controlplane/task/trouble.h"

#include "controlplane/base/text.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/steward/losses.h"

enum {
    NAMED_MAX = 5
};

struct limited_visit {
    size_t left;
    void (*visit)(void *context, const struct key_set_member *member);
    void *context;
};

static char *name_key(const char *key)
{
    return text_escape(key[0] == '\0' ? "." : key);
}

/* Returns how many concern the target, visited or not. */
static uint64_t visit_scan_failures(const struct target *target, struct limited_visit *limited)
{
    const struct scanner *scanner = target->steward->scanner;

    if (!scanner)
        return 0;

    uint64_t count = scanner->failures_cut;

    for (guint i = 0; i < scanner->failures->len; i++) {
        const struct scan_failure *failure =
            &g_array_index(scanner->failures, struct scan_failure, i);

        if (!filter_passes(target->task->filter, failure->key, true))
            continue;
        count++;
        if (limited->left == 0)
            continue;

        g_autofree char *reason =
            g_strconcat("at the source: cannot scan it: ", store_strerror(failure->error), NULL);

        limited->left--;
        limited->visit(limited->context,
                       &(struct key_set_member){failure->key, failure->since, 0, reason});
    }
    return count;
}

uint64_t trouble_count_held(const struct target *target)
{
    return losses_are_undecided(target->steward->losses) ? 0 : target->held.count;
}

uint64_t trouble_count(const struct target *target)
{
    return target->parked.count + trouble_count_held(target) +
           visit_scan_failures(target, &(struct limited_visit){0});
}

static bool visit_parked(void *context, const struct key_set_member *member)
{
    struct limited_visit *limited = context;

    limited->visit(limited->context, member);
    return --limited->left > 0;
}

void trouble_visit(const struct target *target, size_t most,
                   void (*visit)(void *context, const struct key_set_member *member), void *context)
{
    struct limited_visit limited = {most, visit, context};

    visit_scan_failures(target, &limited);
    if (limited.left > 0 && target->parked.count > 0)
        key_set_visit(&target->parked, NULL, visit_parked, &limited);
    if (limited.left > 0 && trouble_count_held(target) > 0)
        key_set_visit(&target->held, NULL, visit_parked, &limited);
}

static void name_member(void *context, const struct key_set_member *member)
{
    g_autofree char *key = name_key(member->key);
    g_autofree char *reason = text_printable(member->reason);

    g_string_append_printf(context, " %s (%s),", key, reason);
}

char *trouble_heading(uint64_t count)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT " %s parked:", count,
                           count == 1 ? "key is" : "keys are");
}

char *trouble_describe(const struct target *target)
{
    uint64_t count = trouble_count(target);
    g_autofree char *heading = trouble_heading(count);
    GString *line = g_string_new(heading);

    trouble_visit(target, NAMED_MAX, name_member, line);
    if (count > NAMED_MAX)
        g_string_append_printf(line, " and %" G_GUINT64_FORMAT " more", count - NAMED_MAX);
    else
        g_string_truncate(line, line->len - 1);
    if (trouble_count_held(target) > 0) {
        g_string_append_printf(line,
                               "; most of the source is gone: if that is meant, run "
                               "`spate task resume %s --confirm-deletes`",
                               target->task->name);
    }
    return g_string_free(line, false);
}
