#include "controlplane/delta/recipe.h"

void recipe_add(struct recipe *recipe, struct edit edit)
{
    struct edit *last = recipe->count > 0 ? &recipe->edits[recipe->count - 1] : NULL;

    recipe->literal += edit.literal;
    if (edit.literal == 0 && edit.kept == 0)
        return;
    if (last && last->kept == 0) {
        *last = (struct edit){last->literal + edit.literal, edit.kept, edit.from};
    } else if (last && edit.literal == 0 && edit.from == last->from + last->kept) {
        last->kept += edit.kept;
    } else {
        g_assert(recipe->count < RECIPE_EDITS_MAX);
        recipe->edits[recipe->count++] = edit;
    }
}

void recipe_gather(const struct recipe *recipe, const uint8_t *data, uint8_t *literals)
{
    for (const struct edit *edit = recipe->edits; edit < recipe->edits + recipe->count; edit++) {
        literals = mempcpy(literals, data, edit->literal);
        data += edit->literal + edit->kept;
    }
}

/* What was overwritten in place is read with what is around it, since each read has its cost. */
static bool read_kept(const struct recipe *recipe, base_read_fn *read, void *context, uint8_t *data)
{
    const struct edit *end = recipe->edits + recipe->count;

    for (const struct edit *edit = recipe->edits; edit < end;) {
        uint64_t from = edit->from;
        size_t length = edit->kept;

        data += edit->literal;
        for (edit++; edit < end && edit->kept > 0 && edit->from == from + length + edit->literal;
             edit++)
            length += edit->literal + edit->kept;
        if (length > 0 && !read(context, from, data, length))
            return false;
        data += length;
    }
    return true;
}

bool recipe_follow(const struct recipe *recipe, const uint8_t *literals, base_read_fn *read,
                   void *context, uint8_t *data)
{
    if (!read_kept(recipe, read, context, data))
        return false;
    for (const struct edit *edit = recipe->edits; edit < recipe->edits + recipe->count; edit++) {
        memcpy(data, literals, edit->literal);
        literals += edit->literal;
        data += edit->literal + edit->kept;
    }
    return true;
}

void recipe_encode(struct encoder *out, const struct recipe *recipe)
{
    encode_number(out, recipe->count);
    for (const struct edit *edit = recipe->edits; edit < recipe->edits + recipe->count; edit++) {
        encode_number(out, edit->literal);
        encode_number(out, edit->kept);
        if (edit->kept > 0)
            encode_number(out, edit->from);
    }
    encode_raw(out, &recipe->proof, sizeof(recipe->proof));
}

bool recipe_decode(struct decoder *in, size_t length, uint64_t base_size, struct recipe *recipe)
{
    recipe->count = decode_at_most(in, RECIPE_EDITS_MAX);
    recipe->literal = 0;
    for (struct edit *edit = recipe->edits; edit < recipe->edits + recipe->count; edit++) {
        edit->literal = (uint32_t)decode_at_most(in, length);
        length -= edit->literal;
        edit->kept = (uint32_t)decode_at_most(in, MIN(length, base_size));
        length -= edit->kept;
        edit->from = edit->kept > 0 ? decode_at_most(in, base_size - edit->kept) : 0;
        recipe->literal += edit->literal;
    }
    decode_raw(in, &recipe->proof, sizeof(recipe->proof));
    return !in->failed && length == 0;
}
