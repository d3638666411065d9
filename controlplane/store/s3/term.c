#include "controlplane/store/s3/term.h"

void write_term_init(struct write_term *term, const struct lease_term *lease_term,
                     const char *own_folder)
{
    term->term = lease_term;
    term->own_folder = g_strdup(own_folder);
    term->unanswered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_mutex_init(&term->lock);
}

void write_term_clear(struct write_term *term)
{
    if (!term->term)
        return;
    g_mutex_clear(&term->lock);
    g_hash_table_unref(term->unanswered);
    g_free(term->own_folder);
}

/* A probe also tries a name that begins with a slash. */
static bool is_held_to(const struct write_term *term, const struct s3_request *request)
{
    const char *object = request->object;

    return term->term && object && strcmp(request->method, "GET") != 0 &&
           strcmp(request->method, "HEAD") != 0 &&
           !g_str_has_prefix(object + (object[0] == '/'), term->own_folder);
}

static bool aborts_upload(const struct s3_request *request)
{
    return strcmp(request->method, "DELETE") == 0 && s3_request_query(request, "uploadId");
}

bool write_term_forbids(const struct write_term *term, const struct s3_request *request)
{
    return is_held_to(term, request) && !lease_term_runs(term->term) && !aborts_upload(request);
}

void write_term_note_unanswered(struct write_term *term, const struct s3_request *request)
{
    if (!is_held_to(term, request) || aborts_upload(request) ||
        s3_request_query(request, "uploads") || s3_request_query(request, "partNumber"))
        return;
    g_mutex_lock(&term->lock);
    g_hash_table_add(term->unanswered, g_strdup(request->object));
    g_mutex_unlock(&term->lock);
}

bool write_term_take_unanswered(struct write_term *term, const char *object)
{
    g_mutex_lock(&term->lock);
    bool was_unanswered = g_hash_table_remove(term->unanswered, object);
    g_mutex_unlock(&term->lock);
    return was_unanswered;
}
