/* A target is a table of parsers. The first byte of an input chooses one, which gets the rest. */
#pragma once

#include "controlplane/base/codec.h"
#include "controlplane/store/item.h"
#include "dataplane/chunk.h"

struct fuzz_parser {
    const char *name;
    /*
     * Returns whether the input was accepted. If there is an encoder, it writes what was understood
     * to `again`. That must be accepted in turn, and be written the same once more.
     */
    bool (*read)(struct bytes input, struct encoder *again);
    /* Calls fuzz_seed() or its kin. `out` is empty, and for its use. */
    void (*sow)(struct encoder *out);
};

/* Each target defines it, and ends it with zeros. */
extern const struct fuzz_parser fuzz_parsers[];

extern struct chunk_pool *fuzz_pool;

/* A seed must be accepted, or the target fails: so none can lose its way to its parser. */
void fuzz_seed(const void *data, size_t length);
void fuzz_seed_text(const char *text);
/* From an encoder, so it must also come back byte for byte. These empty or take what they get. */
void fuzz_seed_encoded(struct encoder *out);
void fuzz_seed_bytes(GBytes *bytes);
void fuzz_seed_chunk(struct chunk *chunk);

/* Copies that end where the input does, so that the sanitizer sees a read past them. */
char *fuzz_text(struct bytes input);
struct chunk *fuzz_chunk(struct bytes input);

/* Takes a byte for a length, and up to that many bytes. */
struct bytes fuzz_take_field(struct decoder *in);
void fuzz_put_field(struct encoder *out, const void *data, size_t length);

/* These take what they get. */
void fuzz_put_bytes(struct encoder *out, GBytes *bytes);
void fuzz_put_text(struct encoder *out, char *text);

/* Puts the checksum of `data` in `word`, as a fuzzer never would. */
void fuzz_mend_checksum(uint8_t *word, const uint8_t *data, size_t length);

/* A directory of this process's own, and a file in it with that content, until the next call. */
const char *fuzz_directory(void);
int fuzz_directory_fd(void);
const char *fuzz_file(const char *name, struct bytes content);

/* A parser that refuses says why, and one that accepts does not. Frees the error. */
bool fuzz_verdict(bool is_accepted, GError **error);

void fuzz_assert_printable(const char *text);

static inline struct decoder fuzz_decoder(struct bytes input)
{
    return decoder_over(input.data ? input.data : (const uint8_t *)"", input.length);
}

static inline struct bytes fuzz_bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}
