/* A CRC is a polynomial over GF(2), with x^0 in its top bit. Each byte multiplies it by x^8. */
#include "controlplane/store/content_sum.h"

#include <pthread.h>

#define POLYNOMIAL UINT64_C(0xc96c5795d7870f42)
#define X_TO_THE_8 (UINT64_C(1) << (63 - 8))

/* What 2^n bytes multiply by. */
static uint64_t factors[64];

static uint64_t multiply(uint64_t a, uint64_t b)
{
    uint64_t product = 0;

    for (; a != 0; a <<= 1) {
        product ^= b & -(a >> 63);
        b = b >> 1 ^ (POLYNOMIAL & -(b & 1));
    }
    return product;
}

static void find_factors(void)
{
    factors[0] = X_TO_THE_8;
    for (int n = 1; n < 64; n++)
        factors[n] = multiply(factors[n - 1], factors[n - 1]);
}

static uint64_t shift(uint64_t sum, uint64_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_factors);
    for (; length != 0; length &= length - 1)
        sum = multiply(sum, factors[__builtin_ctzll(length)]);
    return sum;
}

uint64_t content_sum_join(uint64_t first, uint64_t second, uint64_t second_length)
{
    return shift(first, second_length) ^ second;
}

/* A checksum is the inverse of its polynomial. In a join the inversions cancel. */
uint64_t content_sum_skip(uint64_t sum, uint64_t hole_length)
{
    return ~shift(~sum, hole_length);
}
