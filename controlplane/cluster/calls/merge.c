#include "controlplane/cluster/calls/merge.h"

#include "controlplane/base/json_fields.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

enum {
    LISTED_MAX = 10
};

typedef void merge_fn(json_t *sum, const char *field, json_t *other);

static void keep(json_t *sum, const char *field, json_t *other)
{
    (void)sum;
    (void)field;
    (void)other;
}

/* Of numbers, of times in ISO 8601, and of each count in an object. */
static void greatest(json_t *sum, const char *field, json_t *other)
{
    json_t *own = json_object_get(sum, field);

    if (json_is_object(other)) {
        for (void *at = json_object_iter(other); at; at = json_object_iter_next(other, at))
            if (json_number_value(json_object_iter_value(at)) >
                json_number_value(json_object_get(own, json_object_iter_key(at))))
                json_object_set(own, json_object_iter_key(at), json_object_iter_value(at));
    } else if (json_number_value(other) > json_number_value(own) ||
               g_strcmp0(json_string_value(other), json_string_value(own)) > 0) {
        json_object_set(sum, field, other);
    }
}

/* 0 is a size that is not known. */
static void least(json_t *sum, const char *field, json_t *other)
{
    double own = json_number_value(json_object_get(sum, field));

    if (json_number_value(other) > 0 && (own == 0 || json_number_value(other) < own))
        json_object_set(sum, field, other);
}

static void append(json_t *sum, const char *field, json_t *other)
{
    json_array_extend(json_object_get(sum, field), other);
}

static void keep_first_in_order(json_t *list, json_t *other, const char *by, int direction)
{
    json_t *element;

    for (size_t i = 0; (element = json_array_get(other, i)); i++) {
        size_t place = 0;

        while (place < json_array_size(list) &&
               direction * g_strcmp0(json_text(json_array_get(list, place), by),
                                     json_text(element, by)) <=
                   0)
            place++;
        json_array_insert(list, place, element);
        json_array_remove(list, LISTED_MAX);
    }
}

static void first_keys(json_t *sum, const char *field, json_t *other)
{
    keep_first_in_order(json_object_get(sum, field), other, "key", 1);
}

static void latest(json_t *sum, const char *field, json_t *other)
{
    keep_first_in_order(json_object_get(sum, field), other, "time", -1);
}

/* A peer tells every member of its whole store; a store of this site, each of its own part. */
static void of_target_store(json_t *sum, const char *field, json_t *other);

static const struct {
    const char *field;
    merge_fn *merge;
} RULES[] = {
    {"state", keep},
    {"reason", keep},
    {"limit_bits_per_second", keep},
    {"lag_seconds", greatest},
    {"free_bytes", greatest},
    {"last_scan", greatest},
    {"last_received", greatest},
    {"feed_events", greatest}, /* every member is told of all */
    {"overflows", greatest},
    {"rtt_ms", greatest},
    {"loss", greatest},
    {"packet_size", least},
    {"connections", append},
    {"parked_keys", first_keys},
    {"superseded_keys", first_keys},
    {"recent_conflicts", latest},
    {"recent_errors", latest},
    {"cores", append},
    {"conflicts", of_target_store},
    {"dropped", of_target_store},
};

static void add_number(json_t *sum, const char *field, const json_t *other)
{
    json_int_t total;

    if (__builtin_add_overflow(json_integer_value(json_object_get(sum, field)),
                               json_integer_value(other), &total))
        total = INT64_MAX;
    json_object_set_new(sum, field, json_integer(total));
}

/* Of texts, the first that any member has; of flags, whether any is set. */
static void add_up(json_t *sum, const char *field, json_t *other)
{
    json_t *own = json_object_get(sum, field);

    if (json_is_integer(other)) {
        add_number(sum, field, other);
    } else if (json_is_object(own)) {
        for (void *at = json_object_iter(other); at; at = json_object_iter_next(other, at))
            if (json_is_integer(json_object_iter_value(at)))
                add_number(own, json_object_iter_key(at), json_object_iter_value(at));
    } else if (!own || json_is_null(own) || json_is_true(other)) {
        json_object_set_new(sum, field, json_deep_copy(other));
    }
}

static void of_target_store(json_t *sum, const char *field, json_t *other)
{
    const char *target = json_text(sum, "target");

    (target && strchr(target, ':') ? greatest : add_up)(sum, field, other);
}

static merge_fn *rule_for(const char *field)
{
    for (size_t i = 0; i < G_N_ELEMENTS(RULES); i++)
        if (strcmp(RULES[i].field, field) == 0)
            return RULES[i].merge;
    return add_up;
}

void merge_fields(json_t *sum, json_t *other)
{
    for (void *at = json_object_iter(other); at; at = json_object_iter_next(other, at))
        rule_for(json_object_iter_key(at))(sum, json_object_iter_key(at),
                                           json_object_iter_value(at));
}

void merge_lists(json_t *sums, const json_t *others, const char *field)
{
    json_t *other;

    for (size_t i = 0; (other = json_array_get(others, i)); i++) {
        json_t *sum = json_find(sums, field, json_text(other, field));

        if (sum)
            merge_fields(sum, other);
        else
            json_array_append_new(sums, json_deep_copy(other));
    }
}
