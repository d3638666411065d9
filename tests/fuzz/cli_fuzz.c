/* What `spate` reads: its command line, the YAML of `apply`, and files of patterns. */
#include "controlplane/base/text.h"
#include "controlplane/cli/command.h"
#include "controlplane/cli/configuration/blame.h"
#include "controlplane/cli/configuration/emit.h"
#include "controlplane/cli/configuration/parameters.h"
#include "controlplane/cli/pattern_file.h"
#include "tests/fuzz/fuzz.h"

/* An @FILE would lead out of the target's own directory. */
static bool may_name_file(struct bytes input)
{
    return memchr(input.data, '@', input.length) != NULL;
}

/* A line for each word. */
static bool read_command(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    g_autofree char *whole = g_strconcat("spate\n", text, NULL);
    g_auto(GStrv) words = g_strsplit(whole, "\n", -1);
    struct invocation invocation = {0};
    GError *error = NULL;

    (void)again;
    if (may_name_file(input))
        return false;

    bool is_parsed = invocation_parse(&invocation, words, &error);

    invocation_clear(&invocation);
    return fuzz_verdict(is_parsed, &error);
}

static void sow_command(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("task\nadd\ndr\na\ntokyo:a\n--exclude\n*.tmp\n--limit=1Gbit\n--workers\n4");
    fuzz_seed_text("store\nadd\nv\nvolume:/v\n--size\n1G\n--accept\ntokyo\n--json");
    fuzz_seed_text("store\nset\na\n--keep\n30d\n--feed\nnone\n--home\n/h");
    fuzz_seed_text("wait\n--timeout\n5m");
    fuzz_seed_text("peer\n--help");
}

static bool read_yaml(struct bytes input, struct encoder *again)
{
    GError *error = NULL;

    (void)again;
    if (may_name_file(input))
        return false;

    g_autoptr(owned_node) root = tree_read(fuzz_file("site.yaml", input), &error);
    json_auto_t *parameters = root ? parameters_of(root, &error) : NULL;

    if (parameters)
        blame_line(root, "task dr: --limit is wrong for \"media\"");
    return fuzz_verdict(parameters != NULL, &error);
}

static void sow_yaml(struct encoder *out)
{
    (void)out;
    fuzz_seed_text(
        "\xef\xbb\xbfsite: berlin\r\npeers:\n  tokyo: {key: k, limit: 1Gbit}\n"
        "stores:\n  media:\n    location: !!binary L2E=\n    keep: 30d # long\n"
        "    accept: [berlin]\n    size: 1G\n    feed: none\ntasks:\n  dr:\n"
        "    source: media\n    targets: tokyo:media\n    exclude:\n    - '*.tmp'\n"
        "    - \"a\\tb\"\n    deletes: yes\n    workers: 4\n    limit: >\n      1Gbit\n");
}

/* Any bytes must come back from an export as they were: as a value, and in a list. */
static bool read_exported(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    g_autofree char *escaped = text_escape(text);
    json_auto_t *file = json_pack("{ss s[s]}", "value", escaped, "list", escaped);
    g_autofree char *yaml = emit_yaml(file);
    g_autoptr(GError) error = NULL;
    g_autoptr(owned_node) root = tree_read(fuzz_file("site.yaml", fuzz_bytes_of(yaml)), &error);

    (void)again;
    g_assert_no_error(error);

    const struct node *item = node_child(root, "list")->children->pdata[0];

    g_assert_cmpstr(node_child(root, "value")->text, ==, text);
    g_assert_cmpstr(item->text, ==, text);
    return true;
}

static void sow_exported(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("*.tmp: 'a' #\xc3\xa9");
    fuzz_seed_text("\xff\n");
}

static bool read_patterns(struct bytes input, struct encoder *again)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) patterns = pattern_file_read(fuzz_file("patterns", input), &error);

    (void)again;
    return fuzz_verdict(patterns != NULL, &error);
}

static void sow_patterns(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("# note\r\n  *.tmp\\ \t\n\n");
    fuzz_seed("\xff\xfex\0\n\0", 6);
}

const struct fuzz_parser fuzz_parsers[] = {
    {"command", read_command, sow_command},
    {"yaml", read_yaml, sow_yaml},
    {"exported", read_exported, sow_exported},
    {"patterns", read_patterns, sow_patterns},
    {0},
};
