/* What opens a link or a stream, and the side lines: probes, `verify` and `wait --cascade`. */
#include "controlplane/peer/hello.h"
#include "controlplane/probe/terms.h"
#include "controlplane/task/cascade_findings.h"
#include "controlplane/verify/scope.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

static bool read_hello(struct bytes input, struct encoder *again)
{
    struct hello hello = {0};
    int size = hello_decode(input.data, input.length, &hello);

    if (size <= 0)
        return false;
    g_assert((size_t)size <= input.length && hello.offer.cores > 0);
    again->at += hello_encode(&hello, again->at);
    return true;
}

static void sow_hello(struct encoder *out)
{
    struct hello hello = {PROTOCOL_VERSION, 1, 2, 7440, {3, 7440, 1472, 1 << 20, 2}, 4, "member"};

    out->at += hello_encode(&hello, out->at);
    fuzz_seed_encoded(out);
}

static bool read_greeting(struct bytes input, struct encoder *again)
{
    struct decoder in = fuzz_decoder(input);
    struct greeting greeting;
    struct terms terms;

    if (!greeting_decode(&in, &greeting))
        return false;
    if (greeting.purpose != PURPOSE_PROBE)
        greeting_encode(again, &greeting);
    else if (terms_decode(&in, &terms))
        terms_encode(again, terms);
    return !in.failed;
}

static void sow_greeting(struct encoder *out)
{
    greeting_encode(out, &(struct greeting){7, 4, true, true, "media", PURPOSE_OFFERS, true});
    fuzz_seed_encoded(out);
    terms_encode(out, (struct terms){SERVICE_BENCH, 10});
    fuzz_seed_encoded(out);
}

static bool read_echo(struct bytes input, struct encoder *again)
{
    struct chunk message = {(uint8_t *)input.data, input.length};
    struct echo echo;

    (void)again;
    if (!echo_decode(&message, &echo))
        return false;
    g_assert(echo.clock >= 0 && echo.tally.hindrance < HINDRANCES);
    return true;
}

static void sow_echo(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("\5\4\3\2\1\1");
}

static void check_scope(const struct sheet *bounds)
{
    g_autoptr(GArray) keys = scope_from_sheet(bounds);
    struct sheet *sent = scope_to_sheet(keys);
    g_autoptr(GArray) received = scope_from_sheet(sent);

    g_assert_true(scope_is_within(keys, received));
    sheet_free(sent);
}

static bool read_sheet(struct bytes input, struct encoder *again)
{
    struct decoder in = fuzz_decoder(input);
    struct sheet *sheet = sheet_decode(&in, false);

    in = fuzz_decoder(input);
    sheet = sheet ? sheet : sheet_decode(&in, true);
    if (!sheet)
        return false;
    if (sheet->kind == SHEET_BOUNDS)
        check_scope(sheet);
    again->at += sheet_encode(sheet, again->at);
    sheet_free(sheet);
    return true;
}

static void sow_sheet(struct encoder *out)
{
    for (enum sheet_kind kind = 0; kind < SHEET_KINDS; kind++) {
        struct sheet *sheet = sheet_new(kind, 3, SHEET_CLOSELY);

        if (kind == SHEET_PORTRAITS) {
            sheet->portraits[sheet->count++] =
                (struct portrait){0, SAMPLE_ITEM, true, SAMPLE_ATTRIBUTES};
        } else {
            sheet_add(sheet, "a/b", SAMPLE_ITEM, 0);
            sheet_add(sheet, "c", item_outline(&SAMPLE_ITEM), -EIO);
        }
        out->at += sheet_encode(sheet, out->at);
        fuzz_seed_encoded(out);
        sheet_free(sheet);
    }
}

static bool read_findings(struct bytes input, struct encoder *again)
{
    struct message request = {MESSAGE_SIDELINE, .table = fuzz_decoder(input)}, report = request;
    struct findings findings;
    uint64_t round;
    bool final;

    (void)again;
    findings_init(&findings);

    bool is_report = findings_read_report(&report, &findings, &final);
    g_autofree char *line = findings_describe(&findings);

    fuzz_assert_printable(line ? line : "");
    findings_clear(&findings);
    return findings_read_request(&request, &round) || is_report;
}

static void sow_findings(struct encoder *out)
{
    static const char report[] = "\1\2\0\1task dr lags\0at tokyo, it failed";

    (void)out;
    fuzz_seed(report, sizeof(report));
}

const struct fuzz_parser fuzz_parsers[] = {
    {"hello", read_hello, sow_hello},
    {"greeting", read_greeting, sow_greeting},
    {"echo", read_echo, sow_echo},
    {"sheet", read_sheet, sow_sheet},
    {"findings", read_findings, sow_findings},
    {0},
};
