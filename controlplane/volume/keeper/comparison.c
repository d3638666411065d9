#include "controlplane/volume/keeper/comparison.h"

#include "controlplane/steward/fields.h"

enum {
    /* The mirror does not wait for a slow reader. Beyond this many, ranges are joined. */
    UNTOLD_MAX = 64 * 1024
};

struct range {
    uint64_t offset;
    uint64_t end;
    bool has_gaps;
    bool is_left; /* in part, if it has gaps */
};

struct comparison {
    struct keeper *keeper;
    uint64_t task_id;
    char *name;
    enum mirror_repair repair;
    uint64_t losses;               /* of the target's lines, before this asked for one */
    struct mirror_target *running; /* NULL unless the mirror is at it */
    bool is_over;
    char *failure;
    uint64_t compared_bytes;
    GArray *untold;
    uint64_t ranges;
    uint64_t ranges_left;
    uint64_t reported_to;
};

struct comparison *comparison_new(struct volume_target *target, enum mirror_repair repair)
{
    struct comparison *comparison = g_new(struct comparison, 1);

    *comparison = (struct comparison){
        .keeper = target->keeper,
        .task_id = target->task_id,
        .name = g_strdup(target->name),
        .repair = repair,
        .losses = target->losses,
        .untold = g_array_new(false, false, sizeof(struct range)),
    };
    volume_target_connect_soon(target);
    return comparison;
}

void comparison_free(void *data)
{
    struct comparison *comparison = data;

    if (comparison->running)
        mirror_cancel_verify(comparison->running);
    g_array_unref(comparison->untold);
    g_free(comparison->failure);
    g_free(comparison->name);
    g_free(comparison);
}

static void differs(void *context, uint64_t offset, uint64_t length, bool is_left)
{
    struct comparison *comparison = context;
    GArray *untold = comparison->untold;
    struct range *last = untold->len ? &g_array_index(untold, struct range, untold->len - 1) : NULL;

    if (last && ((last->end == offset && last->is_left == is_left) || untold->len == UNTOLD_MAX)) {
        comparison->ranges_left += is_left && !last->is_left;
        last->is_left |= is_left;
        last->has_gaps |= last->end != offset;
        last->end = offset + length;
        return;
    }
    g_array_append_val(untold, ((struct range){offset, offset + length, false, is_left}));
    comparison->ranges++;
    comparison->ranges_left += is_left;
}

static void progress(void *context, uint64_t compared_bytes)
{
    ((struct comparison *)context)->compared_bytes = compared_bytes;
}

static void end(void *context, const char *failure)
{
    struct comparison *comparison = context;

    comparison->running = NULL;
    comparison->is_over = true;
    comparison->failure = g_strdup(failure);
    keeper_wake(comparison->keeper);
}

static char *why_it_cannot_begin(const struct comparison *comparison,
                                 const struct volume_target *target)
{
    if (!target)
        return g_strdup("the task was changed or removed meanwhile");

    char *obstacle = volume_target_obstacle(target);

    if (obstacle)
        return obstacle;
    if (target->losses == comparison->losses || !target->reason)
        return NULL;
    return g_strconcat(target->reason, target->refused ? "" : "; see `spate status`", NULL);
}

bool comparison_advance(struct comparison *comparison)
{
    if (comparison->running || comparison->is_over)
        return comparison->is_over;

    const struct volume_target *target =
        volume_target_find(comparison->keeper, comparison->task_id, comparison->name);
    g_autofree char *failure = why_it_cannot_begin(comparison, target);

    if (failure) {
        end(comparison, failure);
    } else if (volume_target_state(target) == TARGET_IN_SYNC) {
        comparison->running = target->mirrored;
        mirror_verify(target->mirrored, comparison->repair,
                      (struct mirror_verifier){differs, progress, end, comparison});
    }
    return comparison->is_over;
}

size_t comparison_untold(const struct comparison *comparison)
{
    return comparison->untold->len;
}

bool comparison_is_equal(const struct comparison *comparison)
{
    return comparison->is_over && !comparison->failure && comparison->ranges_left == 0;
}

static const char *kind_of(const struct range *range)
{
    return range->is_left ? "different" : "repaired";
}

static const char *detail_of(const struct comparison *comparison, const struct range *range)
{
    if (range->has_gaps)
        return "in many places";
    return range->is_left && comparison->repair != REPAIR_NOTHING
               ? "content; no checksum shows which copy is right"
               : "content";
}

static json_t *add_row(json_t *rows, const struct comparison *comparison, uint64_t offset,
                       uint64_t end_offset)
{
    g_autofree char *key =
        g_strdup_printf("%" G_GUINT64_FORMAT "+%" G_GUINT64_FORMAT, offset, end_offset - offset);
    json_t *row = json_pack("{ss ss}", "target", comparison->name, "key", key);

    json_array_append_new(rows, row);
    return row;
}

static void report_up_to(struct comparison *comparison, json_t *batch, uint64_t offset,
                         const char *state)
{
    if (offset <= comparison->reported_to)
        return;

    json_t *row =
        add_row(json_object_get(batch, "files"), comparison, comparison->reported_to, offset);

    field_number(row, "size", offset - comparison->reported_to);
    field_text(row, "sha256", NULL);
    field_text(row, "state", state);
    comparison->reported_to = offset;
}

static json_t *describe(const struct comparison *comparison)
{
    json_t *entry = json_pack("{ss si si si si si si si si}", "target", comparison->name, "keys",
                              comparison->compared_bytes > 0, "missing", 0, "different", 0, "extra",
                              0, "error", 0, "pending", 0, "repaired", 0, "moved", 0);

    json_object_set_new(entry, "volume", json_true());
    field_number(entry, "bytes", comparison->compared_bytes);
    field_number(entry, "different", comparison->ranges_left);
    field_number(entry, "repaired", comparison->ranges - comparison->ranges_left);
    field_text(entry, "failure", comparison->failure);
    return entry;
}

void comparison_tell(struct comparison *comparison, json_t *batch, size_t rows, bool report)
{
    GArray *untold = comparison->untold;
    /* The last range may yet grow. */
    guint ready = untold->len - (comparison->running && untold->len > 0);
    guint count = (guint)MIN(rows, ready);

    for (guint i = 0; i < count; i++) {
        const struct range *range = &g_array_index(untold, struct range, i);
        json_t *row =
            add_row(json_object_get(batch, "findings"), comparison, range->offset, range->end);

        field_text(row, "kind", kind_of(range));
        field_text(row, "detail", detail_of(comparison, range));
        if (report) {
            report_up_to(comparison, batch, range->offset, "equal");
            report_up_to(comparison, batch, range->end, kind_of(range));
        }
    }
    g_array_remove_range(untold, 0, count);
    if (report && comparison->is_over && !comparison->failure && untold->len == 0)
        report_up_to(comparison, batch, comparison->compared_bytes, "equal");
    json_array_append_new(json_object_get(batch, "targets"), describe(comparison));
}
