/*
 * Seals and opens packets with AES-256-GCM as RFC 9001 does: the nonce is the IV xor the packet
 * number, the header is associated data, and keys turn over by a phase bit in the header.
 *
 * A sealer or an opener serves one direction of one connection and belongs to one thread at a
 * time. Nothing here blocks.
 *
 * Cost on an AMD Zen 3: 33 ns a packet and 0.26 ns a byte, to seal or to open. Alignment and
 * headers of up to 48 bytes make no difference, and a size that is a multiple of 128 saves 2% at
 * most, so fill the packet. Sealing a body in two pieces costs 25 ns more than one: put what
 * describes the body in the header, and seal straight from the chunk.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SEAL_SECRET_SIZE = 32,
    SEAL_TAG_SIZE = 16,
};

/* Keys for one direction come from this. Never give one secret to two sealers. */
struct seal_secret {
    uint8_t bytes[SEAL_SECRET_SIZE];
};

/* Zero in a field, or NULL for the whole, means the default. Larger values are capped to it. */
struct seal_limits {
    uint64_t packets_per_key; /* 2^22, half of what RFC 9001 allows */
    uint64_t failed_tags;     /* 2^52, over all keys */
};

/* What is authenticated but not hidden. */
struct seal_header {
    const void *bytes; /* must hold the number and the phase */
    size_t size;
    uint64_t number;
    unsigned phase; /* 0 or 1 */
};

struct sealer;
struct opener;

/* NULL if this processor can seal packets; else static text that says why not. */
const char *seal_unsupported(void);

/* NULL without memory, or if seal_unsupported. The caller wipes its own copy of the secret. */
struct sealer *sealer_new(const struct seal_secret *secret, const struct seal_limits *limits);
struct opener *opener_new(const struct seal_secret *secret, const struct seal_limits *limits);
/* These wipe the keys. NULL is allowed. */
void sealer_free(struct sealer *sealer);
void opener_free(struct opener *opener);

/* The phase to write into the next packet's header. */
unsigned sealer_phase(const struct sealer *sealer);

/*
 * Tells the sealer that the peer has acknowledged packet `number` (the largest of each
 * acknowledgement is enough). Past `packets_per_key` the key turns over as soon as the peer is
 * known to hold it, so the peer is never two keys behind. At 2^23 packets it turns over regardless.
 */
void sealer_acknowledged(struct sealer *sealer, uint64_t number);

/*
 * Writes `size` sealed bytes and then the tag to `sealed`, which is `plain` itself or does not
 * overlap it. `size` may be 0, and is below 2^16. Returns 0. Otherwise nothing is written and the
 * connection must end: -EINVAL if the number did not rise or the phase is not sealer_phase();
 * -EKEYEXPIRED if the next key could not be derived.
 */
int sealer_seal(struct sealer *sealer, const struct seal_header *header, const void *plain,
                size_t size, void *sealed);

/*
 * Opens `size` bytes at `sealed`, which the tag follows, into `plain`, which is `sealed` itself or
 * does not overlap it. Returns 0; -EBADMSG if the packet is not authentic; or -EKEYEXPIRED once
 * too many were not or the next key could not be derived, and the connection must end.
 * On failure `plain` holds rubbish, so never aim it at bytes that were already received.
 * Replays open like the original: see replay.h.
 */
int opener_open(struct opener *opener, const struct seal_header *header, const void *sealed,
                size_t size, void *plain);

/* How many times the key has turned over. */
uint64_t sealer_generation(const struct sealer *sealer);
uint64_t opener_generation(const struct opener *opener);
