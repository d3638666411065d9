#include "controlplane/store/s3/parts.h"

#include "controlplane/store/s3/errand.h"

#include <errno.h>

struct part_question {
    struct object *object;
    uint32_t number;
    struct s3_request request;
};

static void ask(const struct bucket *bucket, struct part_question *question, const char *method)
{
    g_autofree char *number = g_strdup_printf("%u", question->number);

    errand_init(&question->request, bucket, method, question->object->key);
    s3_query(&question->request, "partNumber", number);
    /* The headers are all that is wanted, so a GET is broken off. */
    question->request.reply_max = 1;
}

static void ask_all(struct bucket *bucket, GArray *questions)
{
    g_autoptr(GPtrArray) heads = g_ptr_array_new();
    g_autoptr(GPtrArray) gets = g_ptr_array_new();

    for (guint i = 0; i < questions->len; i++) {
        struct part_question *question = &g_array_index(questions, struct part_question, i);

        ask(bucket, question, "HEAD");
        g_ptr_array_add(heads, &question->request);
    }
    s3_perform(bucket->client, (struct s3_request **)heads->pdata, heads->len);
    for (guint i = 0; i < questions->len; i++) {
        struct part_question *question = &g_array_index(questions, struct part_question, i);

        /* SeaweedFS counts the parts for a HEAD, but says where one lies only for a GET. */
        if (s3_reply_header(&question->request, "x-amz-mp-parts-count") &&
            !s3_reply_header(&question->request, "content-range")) {
            s3_request_clear(&question->request);
            ask(bucket, question, "GET");
            g_ptr_array_add(gets, &question->request);
        }
    }
    s3_perform(bucket->client, (struct s3_request **)gets->pdata, gets->len);
}

/* The size that all parts but the last must have if they are alike; 0 if they cannot be. */
static uint64_t size_implied(const struct part_question *question)
{
    struct object_range part;

    if (question->request.status != 206 || !object_range_of_reply(&question->request, &part) ||
        part.size != question->object->attributes.size)
        return 0;
    if (question->number == 1)
        return part.to;

    uint64_t size = part.from / (question->number - 1);

    return part.from % (question->number - 1) == 0 && part.to - part.from <= size ? size : 0;
}

static void conclude(const struct part_question *question)
{
    const struct s3_request *request = &question->request;
    struct object_facts *facts = &question->object->attributes.object;
    uint64_t size = size_implied(question);

    if (question->number == facts->etag.parts)
        facts->part_size = size;
    else if (facts->part_size != size)
        facts->part_size = 0;
    /* A server that refuses the question has answered it. */
    if (request->status == 0 || (request->status >= 500 && request->error != -EOPNOTSUPP))
        question->object->error = request->error;
}

void parts_measure(struct bucket *bucket, struct object *objects, size_t count)
{
    g_autoptr(GArray) questions = g_array_new(false, false, sizeof(struct part_question));

    for (struct object *object = objects; object < objects + count; object++) {
        struct object_facts *facts = &object->attributes.object;
        struct part_question ends[] = {{object, .number = facts->etag.parts},
                                       {object, .number = 1}};

        if (object->error || facts->part_size > 0)
            continue;
        if (facts->etag.parts == 1)
            facts->part_size = object->attributes.size;
        else if (facts->etag.parts > 1)
            g_array_append_vals(questions, ends, facts->etag.parts == 2 ? 1 : 2);
    }
    if (questions->len > 0)
        ask_all(bucket, questions);
    for (guint i = 0; i < questions->len; i++) {
        struct part_question *question = &g_array_index(questions, struct part_question, i);

        conclude(question);
        s3_request_clear(&question->request);
    }
}
