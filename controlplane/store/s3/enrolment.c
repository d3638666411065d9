#include "controlplane/store/s3/enrolment.h"

#include "controlplane/base/codec.h"
#include "dataplane/checksum.h"

#define FORMAT_LINE "spate upload 1\n"

enum {
    FIXED_MAX = 256, /* of all but the key and the id */
    ID_MAX = 4096,
};

void enrolment_free(struct enrolment *enrolment)
{
    g_free(enrolment->upload.key);
    g_free(enrolment->upload.id);
    g_free(enrolment->record);
    g_free(enrolment);
}

GBytes *enrolment_encode(const struct enrolment *enrolment)
{
    const struct multipart *upload = &enrolment->upload;
    size_t room = FIXED_MAX + strlen(upload->key) + strlen(upload->id);
    struct encoder out = encoder_over(g_malloc(room), room);

    encode_string(&out, FORMAT_LINE);
    encode_string(&out, upload->key);
    encode_string(&out, upload->id);
    encode_number(&out, upload->layout.size);
    encode_number(&out, upload->layout.part_size);
    encode_number(&out, upload->layout.parts);
    for (size_t i = 0; i < G_N_ELEMENTS(enrolment->edition.words); i++)
        encode_word(&out, enrolment->edition.words[i]);
    encode_number(&out, enrolment->reached.offset);
    encode_word(&out, enrolment->reached.sum);
    encode_number(&out, enrolment->used);
    encode_byte(&out, upload->has_crc32c);
    encode_byte(&out, enrolment->is_sparse);
    encode_byte(&out, enrolment->reached.is_unproven);
    encode_word(&out, checksum(0, out.start, encoded_length(&out)));
    return g_bytes_new_take(out.start, encoded_length(&out));
}

static bool is_sound(const struct enrolment *enrolment)
{
    const struct layout *layout = &enrolment->upload.layout;

    return enrolment->upload.key[0] && enrolment->upload.id[0] && layout->part_size > 0 &&
           enrolment->reached.offset < layout->size &&
           enrolment->reached.offset % layout->part_size == 0;
}

struct enrolment *enrolment_decode(struct bytes encoded)
{
    struct decoder in = decoder_over(encoded.data, encoded.length);

    if (encoded.length == 0 || strcmp(decode_string(&in, FIXED_MAX), FORMAT_LINE) != 0)
        return NULL;

    struct enrolment *enrolment = g_new0(struct enrolment, 1);
    struct multipart *upload = &enrolment->upload;

    upload->key = g_strdup(decode_string(&in, KEY_MAX));
    upload->id = g_strdup(decode_string(&in, ID_MAX));
    upload->layout.size = decode_number(&in);
    upload->layout.part_size = decode_number(&in);
    upload->layout.parts = decode_at_most(&in, LAYOUT_PARTS_MAX);
    for (size_t i = 0; i < G_N_ELEMENTS(enrolment->edition.words); i++)
        enrolment->edition.words[i] = decode_word(&in);
    enrolment->reached.offset = decode_number(&in);
    enrolment->reached.sum = decode_word(&in);
    enrolment->used = (int64_t)decode_at_most(&in, INT64_MAX);
    upload->has_crc32c = decode_byte(&in);
    enrolment->is_sparse = decode_byte(&in);
    enrolment->reached.is_unproven = decode_byte(&in);

    uint64_t sum = checksum(0, encoded.data, in.at - encoded.data);

    if (decode_word(&in) == sum && !in.failed && !decoder_has_more(&in) && is_sound(enrolment))
        return enrolment;
    enrolment_free(enrolment);
    return NULL;
}
