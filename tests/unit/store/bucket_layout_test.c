/* How objects are cut into parts, and how a part is framed. */
#include "controlplane/store/s3/enrolment.h"
#include "controlplane/store/s3/seal.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static const struct layout_terms plain = {.memory = 128 * MIB};
static const struct layout_terms streaming = {128 * MIB, true, true};

static struct attributes object_of(uint64_t size, uint32_t parts, uint64_t part_size)
{
    return (struct attributes){
        .size = size, .object = {{{1}, parts}, .has_md5 = parts == 0, .part_size = part_size}};
}

static struct layout plan(struct attributes attributes, struct layout_terms terms)
{
    struct layout layout;
    assert_int_equal(layout_plan(&attributes, terms, &layout), 0);
    return layout;
}

static void assert_within_limits(const struct layout *layout, uint64_t size)
{
    uint32_t last = MAX(layout->parts, 1) - 1;
    assert_in_range(layout->parts, 0, LAYOUT_PARTS_MAX);
    assert_in_range(layout->part_size, last > 0 ? LAYOUT_PART_MIN : 0, LAYOUT_PART_MAX);
    assert_in_range(layout_length(layout, last), size > 0, layout->part_size);
    assert_int_equal(layout_offset(layout, last) + layout_length(layout, last), size);
}

static void files_of_every_size_fit_the_limits(void **state)
{
    (void)state;
    for (uint64_t base = 1; base < LAYOUT_OBJECT_MAX; base += base / 7 + 1) {
        for (uint64_t size = base - 1; size <= base + 1; size++) {
            struct layout layout = plan((struct attributes){.size = size}, streaming);
            assert_within_limits(&layout, size);
        }
    }
    for (uint64_t part = 8 * MIB; part * LAYOUT_PARTS_MAX < LAYOUT_OBJECT_MAX; part += MIB) {
        uint64_t size = part * LAYOUT_PARTS_MAX + 1;
        struct layout layout = plan((struct attributes){.size = size}, streaming);
        assert_within_limits(&layout, size);
    }
    struct layout largest = plan((struct attributes){.size = LAYOUT_OBJECT_MAX}, streaming);
    assert_within_limits(&largest, LAYOUT_OBJECT_MAX);
    assert_int_equal(
        layout_plan(&(struct attributes){.size = LAYOUT_OBJECT_MAX + 1}, streaming, &largest),
        -EFBIG);
}

static void the_memory_that_is_named_is_just_enough(void **state)
{
    (void)state;
    struct attributes largest = {.size = LAYOUT_OBJECT_MAX};
    struct layout_terms terms = {.memory = layout_memory_needed(largest.size)};
    struct layout layout = plan(largest, terms);
    assert_false(layout.streams);
    assert_int_equal(terms.memory, 1050 * MIB);
    terms.memory--;
    assert_int_equal(layout_plan(&largest, terms, &layout), -ENOMEM);
}

static void a_known_layout_is_kept(void **state)
{
    (void)state;
    assert_int_equal(plan(object_of(60 * MIB, 0, 0), plain).parts, 0);
    assert_int_equal(plan(object_of(100, 1, 0), plain).parts, 1);
    assert_int_equal(plan(object_of(11 * MIB, 3, 5 * MIB + 1), plain).part_size, 5 * MIB + 1);
    struct layout whole = plan(object_of(5 * GIB, 0, 0), streaming);
    assert_true(whole.parts == 0 && whole.streams);
    struct layout large_parts = plan(object_of(9 * GIB, 2, 5 * GIB), streaming);
    assert_true(large_parts.parts == 2 && large_parts.streams);
}

static void a_layout_that_cannot_be_kept_gives_way(void **state)
{
    (void)state;
    const struct attributes objects[] = {
        object_of(GIB, 0, 0),       object_of(GIB, 2, 600 * MIB),  object_of(GIB, 7, 0),
        object_of(GIB, 7, 9 * MIB), object_of(GIB, 1024, 1 * MIB), object_of(GIB, 2, UINT64_MAX),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(objects); i++)
        assert_int_equal(plan(objects[i], plain).part_size, 8 * MIB);
    struct attributes too_large = object_of(6 * GIB, 0, 0);
    assert_int_equal(plan(too_large, streaming).part_size, 8 * MIB);
    assert_int_equal(layout_of_copy(too_large.size, &too_large.object).part_size, 8 * MIB);
}

static void frames_can_be_read_from_any_offset(void **state)
{
    (void)state;
    struct seal seal = {.kind = SEAL_TRAILER};
    seal_add(&seal, (struct bytes){(const uint8_t *)"1234", 4});
    seal_add(&seal, (struct bytes){(const uint8_t *)"56789", 5});
    g_autoptr(GString) texts = g_string_new(NULL);
    g_auto(s3_request) request;
    uint64_t content = 0;
    s3_request_init(&request, "PUT", "key");
    seal_request(&seal, &request, MIB + 17);
    for (uint64_t offset = 0; offset < request.body.length;) {
        struct frame frame = seal_frame_at(seal.crc32c, MIB + 17, offset);
        uint64_t step = frame.text[0] ? 1 : MIN(frame.length, 1000);
        if (frame.text[0])
            g_string_append_c(texts, frame.text[0]);
        else
            assert_int_equal(frame.offset, content);
        content += frame.text[0] ? 0 : step;
        offset += step;
    }
    assert_int_equal(content, MIB + 17);
    assert_string_equal(texts->str,
                        "100000\r\n\r\n11\r\n\r\n0\r\nx-amz-checksum-crc32c:4waSgw==\r\n\r\n");
}

static void a_record_is_read_whole_or_not_at_all(void **state)
{
    (void)state;
    struct enrolment written = {
        .upload = {"a//key", "id", {30 * MIB, 8 * MIB, 4, false}, true},
        .edition = {{1, 2, 3}},
        .reached = {16 * MIB, 0x1234, true},
        .used = 1800000000,
    };
    size_t length;
    uint8_t *data = g_bytes_unref_to_data(enrolment_encode(&written), &length);
    struct enrolment *read = enrolment_decode((struct bytes){data, length});
    assert_string_equal(read->upload.key, "a//key");
    assert_true(read->upload.has_crc32c && read->reached.is_unproven && !read->is_sparse);
    assert_true(read->reached.offset == 16 * MIB && read->reached.sum == 0x1234);
    enrolment_free(read);
    for (size_t i = 0; i < length; i++) {
        assert_null(enrolment_decode((struct bytes){data, i}));
        data[i] ^= 1;
        assert_null(enrolment_decode((struct bytes){data, length}));
        data[i] ^= 1;
    }
    g_free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_of_every_size_fit_the_limits),
        cmocka_unit_test(the_memory_that_is_named_is_just_enough),
        cmocka_unit_test(a_known_layout_is_kept),
        cmocka_unit_test(a_layout_that_cannot_be_kept_gives_way),
        cmocka_unit_test(frames_can_be_read_from_any_offset),
        cmocka_unit_test(a_record_is_read_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
