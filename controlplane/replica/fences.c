#include "controlplane/replica/fences.h"

#include "dataplane/checksum.h"

/* A sender cannot fill the memory. A cluster has a few for each member. */
enum {
    POSTS_MAX = 16384
};

/* It holds from its key up to the next post of its line. */
struct post {
    uint64_t line; /* a sender and a family */
    const char *key;
    uint64_t since;
    bool is_whole;
    char storage[];
};

struct fences {
    GTree *posts;
};

static int compare_posts(const void *left, const void *right, void *unused)
{
    const struct post *a = left;
    const struct post *b = right;

    (void)unused;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    return strcmp(a->key, b->key);
}

struct fences *fences_new(void)
{
    struct fences *fences = g_new(struct fences, 1);

    fences->posts = g_tree_new_full(compare_posts, NULL, g_free, NULL);
    return fences;
}

void fences_free(struct fences *fences)
{
    g_tree_unref(fences->posts);
    g_free(fences);
}

static uint64_t line_of(const char *sender, uint64_t family)
{
    return checksum(family, sender, strlen(sender));
}

/* NULL past the end of the line. */
static struct post *post_in(GTreeNode *node, uint64_t line)
{
    struct post *post = node ? g_tree_node_key(node) : NULL;

    return post && post->line == line ? post : NULL;
}

static const struct post *post_over(const struct fences *fences, uint64_t line, const char *key)
{
    GTreeNode *next = g_tree_upper_bound(fences->posts, &(struct post){line, .key = key});

    return post_in(next ? g_tree_node_previous(next) : g_tree_node_last(fences->posts), line);
}

static GTreeNode *set_post(struct fences *fences, uint64_t line, const char *key)
{
    const struct post *over = post_over(fences, line, key);
    struct post *post = g_malloc(sizeof(*post) + strlen(key) + 1);

    *post = over ? *over : (struct post){.line = line};
    post->key = memcpy(post->storage, key, strlen(key) + 1);
    return g_tree_replace_node(fences->posts, post, NULL);
}

static bool say_the_same(const struct post *a, const struct post *b)
{
    return a && a->since == b->since && a->is_whole == b->is_whole;
}

void fences_raise(struct fences *fences, const char *sender, const struct title *title)
{
    uint64_t line = line_of(sender, title->family);
    g_autoptr(GPtrArray) needless = g_ptr_array_new();
    const struct post *before = NULL;
    struct post *post;

    if (g_tree_nnodes(fences->posts) >= POSTS_MAX)
        g_tree_remove_all(fences->posts);
    if (title->keys.high)
        set_post(fences, line, title->keys.high);
    for (GTreeNode *node = set_post(fences, line, title->keys.low);
         (post = post_in(node, line)) && key_range_has(&title->keys, post->key);
         node = g_tree_node_next(node)) {
        if (title->since >= post->since) {
            post->since = title->since;
            post->is_whole = title->is_whole;
        }
        if (say_the_same(before, post))
            g_ptr_array_add(needless, post);
        before = post;
    }
    for (guint i = 0; i < needless->len; i++)
        g_tree_remove(fences->posts, needless->pdata[i]);
}

bool fences_bar(const struct fences *fences, const char *sender, const char *key,
                const struct origin *origin)
{
    const struct post *post =
        origin_is_leased(origin) ? post_over(fences, line_of(sender, origin->random), key) : NULL;

    return post && origin_epoch(origin) < post->since;
}

bool fences_are_whole(const struct fences *fences, const char *sender, uint64_t family)
{
    uint64_t line = line_of(sender, family);
    GTreeNode *node = g_tree_lookup_node(fences->posts, &(struct post){line, .key = ""});
    const struct post *post;

    if (!node)
        return false;
    while ((post = post_in(node, line)) && post->is_whole)
        node = g_tree_node_next(node);
    return !post;
}
