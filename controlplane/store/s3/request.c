#include "controlplane/store/s3/client.h"

void s3_request_init(struct s3_request *request, const char *method, const char *object)
{
    *request = (struct s3_request){
        .method = method,
        .object = g_strdup(object),
        .query = g_ptr_array_new_with_free_func(g_free),
        .headers = g_ptr_array_new_with_free_func(g_free),
        .reply = g_byte_array_new(),
        .reply_headers = g_ptr_array_new_full(32, g_free),
    };
}

void s3_request_clear(struct s3_request *request)
{
    g_clear_pointer(&request->object, g_free);
    g_clear_pointer(&request->query, g_ptr_array_unref);
    g_clear_pointer(&request->headers, g_ptr_array_unref);
    g_clear_pointer(&request->problem, g_free);
    g_clear_pointer(&request->reply, g_byte_array_unref);
    g_clear_pointer(&request->reply_headers, g_ptr_array_unref);
}

static void add(GPtrArray *pairs, const char *name, const char *value)
{
    g_ptr_array_add(pairs, g_strdup(name));
    g_ptr_array_add(pairs, g_strdup(value ? value : ""));
}

static const char *find(const GPtrArray *pairs, const char *name)
{
    for (size_t i = 0; pairs && i < pairs->len; i += 2) {
        if (strcmp(pairs->pdata[i], name) == 0)
            return pairs->pdata[i + 1];
    }
    return NULL;
}

void s3_query(struct s3_request *request, const char *name, const char *value)
{
    add(request->query, name, value);
}

void s3_header(struct s3_request *request, const char *name, const char *value)
{
    add(request->headers, name, value);
}

const char *s3_request_query(const struct s3_request *request, const char *name)
{
    return find(request->query, name);
}

const char *s3_request_header(const struct s3_request *request, const char *name)
{
    return find(request->headers, name);
}

const char *s3_reply_header(const struct s3_request *request, const char *name)
{
    return find(request->reply_headers, name);
}

struct bytes s3_reply_body(const struct s3_request *request)
{
    return (struct bytes){request->reply->data, request->reply->len};
}
