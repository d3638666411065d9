#include "controlplane/store/s3/ask.h"

#include "controlplane/store/s3/xml.h"

#include <errno.h>

int bucket_ask_for(struct bucket *bucket, struct s3_request *request, const char *path, char **text)
{
    request->may_fail_inside = true;
    if (errand_run(request, bucket) < 0)
        return request->error;
    *text = xml_find(s3_reply_body(request), path);
    if (*text && !**text)
        g_clear_pointer(text, g_free);
    return *text ? 0 : -STORE_ESERVER;
}

static int ask_to_delete(struct bucket *bucket, const char *key, const char *etag)
{
    struct s3_request request;

    errand_init(&request, bucket, "DELETE", key);
    if (etag)
        s3_header(&request, "if-match", etag);

    int result = errand_run(&request, bucket);

    s3_request_clear(&request);
    return result == -ENOENT ? 0 : result;
}

int bucket_delete(struct bucket *bucket, const char *key, const char *etag)
{
    bool is_conditional = etag && bucket->traits.honours_if_match;
    int result = is_conditional ? ask_to_delete(bucket, key, etag) : -EOPNOTSUPP;

    return result == -EOPNOTSUPP ? ask_to_delete(bucket, key, NULL) : result;
}

int bucket_look_at(struct bucket *bucket, const char *key, struct object *object)
{
    *object = (struct object){.key = key};
    objects_look(bucket, object, 1);
    return object->error;
}

void document_add(GString *document, const char *element, const char *text)
{
    g_autofree char *escaped = g_markup_escape_text(text, -1);

    g_string_append_printf(document, "<%s>%s</%s>", element, escaped, element);
}
