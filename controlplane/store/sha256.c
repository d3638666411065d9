#include "controlplane/store/sha256.h"

#include <glib.h>
#include <intel-ipsec-mb.h>

static void free_manager(void *manager)
{
    free_mb_mgr(manager);
}

static IMB_MGR *manager_of_thread(void)
{
    static GPrivate own = G_PRIVATE_INIT(free_manager);
    IMB_MGR *manager = g_private_get(&own);

    if (manager)
        return manager;
    manager = alloc_mb_mgr(0);
    if (!manager)
        g_error("out of memory");
    /* Only the library's SSE code uses the SHA instructions, and they beat its widest vectors. */
    if (manager->features & IMB_FEATURE_SHANI)
        init_mb_mgr_sse(manager);
    else
        init_mb_mgr_auto(manager, NULL);
    g_private_set(&own, manager);
    return manager;
}

static size_t count_completed(IMB_MGR *manager, const IMB_JOB *job)
{
    size_t count = 0;

    for (; job; job = IMB_GET_COMPLETED_JOB(manager), count++)
        g_assert(job->status == IMB_STATUS_COMPLETED);
    return count;
}

void sha256_many(const struct bytes *messages, size_t count, struct sha256 *sums)
{
    IMB_MGR *manager = count > 0 ? manager_of_thread() : NULL;
    size_t completed = 0;

    for (size_t i = 0; i < count; i++) {
        IMB_JOB *job = IMB_GET_NEXT_JOB(manager);

        g_assert(messages[i].length <= SHA256_SHORT_MAX);
        job->cipher_mode = IMB_CIPHER_NULL;
        job->cipher_direction = IMB_DIR_ENCRYPT;
        job->chain_order = IMB_ORDER_HASH_CIPHER;
        job->hash_alg = IMB_AUTH_SHA_256;
        job->src = messages[i].length > 0 ? messages[i].data : (const uint8_t *)"";
        job->hash_start_src_offset_in_bytes = 0;
        job->msg_len_to_hash_in_bytes = messages[i].length;
        job->auth_tag_output = sums[i].bytes;
        job->auth_tag_output_len_in_bytes = sizeof(sums[i].bytes);
        completed += count_completed(manager, IMB_SUBMIT_JOB(manager));
    }
    while (completed < count) {
        const IMB_JOB *job = IMB_FLUSH_JOB(manager);

        g_assert(job);
        completed += count_completed(manager, job);
    }
}

EVP_MD_CTX *sha256_begin(void)
{
    static EVP_MD *fetched;

    /* Looking the algorithm up costs as much as hashing a small file. */
    if (g_once_init_enter(&fetched)) {
        EVP_MD *algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);

        if (!algorithm)
            g_error("OpenSSL has no SHA-256");
        g_once_init_leave(&fetched, algorithm);
    }

    EVP_MD_CTX *context = EVP_MD_CTX_new();

    if (!context || !EVP_DigestInit_ex(context, fetched, NULL))
        g_error("out of memory");
    return context;
}

struct sha256 sha256_end(EVP_MD_CTX *context)
{
    struct sha256 sum;

    EVP_DigestFinal_ex(context, sum.bytes, NULL);
    EVP_MD_CTX_free(context);
    return sum;
}
