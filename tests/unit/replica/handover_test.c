/* The pure parts of what a target does when a range passes from one lease to the next. */
#include "controlplane/replica/fences.h"
#include "controlplane/replica/likeness.h"
#include "controlplane/replica/stand_in.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    FAMILY = 7,
    OTHER_FAMILY = 8,
};

static const struct etag FIRST = {.digest = {11}};
static const struct etag SECOND = {.digest = {12}};

static struct version leased(uint64_t epoch, uint64_t stamp)
{
    return (struct version){stamp, origin_of_lease(FAMILY, epoch)};
}

static struct item object_with(const struct etag *etag)
{
    return (struct item){ITEM_FILE, .fingerprint = {etag_id(etag), 10}};
}

static struct store_lookup copy_of(struct version version, const struct etag *etag)
{
    return (struct store_lookup){
        .item = object_with(etag),
        .imprint = {version_edition(&version), .etag = *etag, .has_same_etag = true}};
}

static struct record record_of(struct version version, const struct etag *etag)
{
    return (struct record){1, .pedigree = {version, .solo = true},
                           .item = etag ? object_with(etag) : (struct item){0}};
}

/* Without an ETag it is a tombstone's. */
static struct offer offer_of(struct version version, const struct etag *etag)
{
    struct offer offer = {.pedigree = {version, .solo = true}};

    if (etag)
        offer.attributes =
            (struct attributes){ITEM_FILE, .size = 10, .object = {*etag, .has_md5 = true}};
    return offer;
}

static void assert_in_shared_bucket(struct record recorded, struct store_lookup found,
                                    struct offer offer, enum step step,
                                    enum conflict_cause conflict)
{
    struct record held = stand_in_record(&recorded, &found, &offer.pedigree);
    struct evidence evidence = {&offer, .held = held.pedigree.version, .held_item = held.item,
                                .found = found.item, .deletes = true};

    likeness_of_object(&held, &found.imprint, &evidence);
    if (evidence.likeness == LIKENESS_UNKNOWN)
        evidence.likeness = LIKENESS_DIFFERENT;

    struct ruling ruling = overwrite_rule(&evidence);

    assert_int_equal(ruling.step, step);
    assert_int_equal(ruling.conflict, conflict);
}

static void a_later_lease_wins_whatever_the_clocks_say(void **state)
{
    struct version earlier = leased(100, 900);
    struct version later = leased(200, 5);
    struct edition editions[] = {version_edition(&earlier), version_edition(&later)};
    struct version stranger = {6, origin_of_lease(OTHER_FAMILY, 50)};

    (void)state;
    assert_true(version_compare(&earlier, &later) < 0);
    assert_true(edition_compare(&editions[0], &editions[1]) < 0);
    assert_true(version_compare(&later, &stranger) < 0);
    assert_false(origins_are_kin(&later.origin, &stranger.origin));
}

static void a_single_daemon_takes_its_place_among_the_leases_by_its_time(void **state)
{
    struct version before = {900, {50, FAMILY}};
    struct version member = leased(100, 5);
    struct version after = {1, {150, FAMILY}};

    (void)state;
    assert_true(version_compare(&before, &member) < 0);
    assert_true(version_compare(&member, &after) < 0);
    assert_true(origins_are_kin(&before.origin, &member.origin));
    assert_false(origins_are_kin(&before.origin, &after.origin));
}

static void a_family_has_one_mark_in_a_lineage_and_stays_solo(void **state)
{
    struct version versions[] = {leased(100, 900), leased(200, 5), leased(200, 6)};
    struct pedigree first = {versions[0], .solo = true};
    struct lineage lineage = {0};

    (void)state;
    lineage_add(&lineage, &versions[1]);
    lineage_add(&lineage, &versions[0]);
    assert_int_equal(lineage.count, 1);
    assert_true(lineage_covers(&lineage, &versions[0]));
    assert_false(lineage_covers(&lineage, &versions[2]));
    assert_true(version_mint(&first, &versions[1].origin, 5, 5).solo);
}

static void an_imprint_stands_in_for_a_missing_record(void **state)
{
    struct record none = {0};
    struct store_lookup found = copy_of(leased(100, 900), &FIRST);

    (void)state;
    assert_in_shared_bucket(none, found, offer_of(leased(200, 900), &SECOND), STEP_TRANSFER,
                            CONFLICT_NONE);
    assert_in_shared_bucket(none, found, offer_of(leased(200, 5), &FIRST), STEP_ADOPT,
                            CONFLICT_NONE);
    assert_in_shared_bucket(none, found, offer_of(leased(100, 900), &FIRST), STEP_ADOPT,
                            CONFLICT_NONE);
    assert_in_shared_bucket(none, found, offer_of(leased(200, 5), NULL), STEP_REMOVE,
                            CONFLICT_NONE);
}

static void an_imprint_of_a_later_lease_fences_the_offer(void **state)
{
    struct store_lookup found = copy_of(leased(200, 5), &FIRST);

    (void)state;
    assert_in_shared_bucket(record_of(leased(100, 4), &FIRST), found,
                            offer_of(leased(100, 900), &SECOND), STEP_NEWER, CONFLICT_NONE);
    assert_in_shared_bucket((struct record){0}, found, offer_of(leased(100, 900), NULL), STEP_NEWER,
                            CONFLICT_NONE);
}

static void a_late_write_is_undone_by_the_same_offer_again(void **state)
{
    struct version current = leased(200, 5);
    struct store_lookup late = copy_of(leased(100, 900), &FIRST);

    (void)state;
    assert_in_shared_bucket(record_of(current, &SECOND), late, offer_of(current, &SECOND),
                            STEP_TRANSFER, CONFLICT_NONE);
    assert_in_shared_bucket(record_of(current, NULL), late, offer_of(current, NULL), STEP_REMOVE,
                            CONFLICT_NONE);
}

static void what_a_user_or_another_family_wrote_is_kept(void **state)
{
    struct record none = {0};
    struct store_lookup rewritten = copy_of(leased(100, 900), &FIRST);
    struct store_lookup others =
        copy_of((struct version){900, origin_of_lease(OTHER_FAMILY, 100)}, &SECOND);

    (void)state;
    rewritten.item = object_with(&SECOND);
    for (size_t i = 0; i < 2; i++) {
        struct store_lookup found = i ? others : rewritten;

        assert_in_shared_bucket(none, found, offer_of(leased(200, 900), &FIRST), STEP_TRANSFER,
                                CONFLICT_FOREIGN);
        assert_in_shared_bucket(none, found, offer_of(leased(200, 900), NULL), STEP_RECORD,
                                CONFLICT_NONE);
    }
}

/* Beyond a directory an offer has no ETag, and two writes within a second have one stamp. */
static void an_equal_stamp_of_another_lease_shows_no_equal_content(void **state)
{
    struct offer offer = offer_of(leased(200, 900), &SECOND);

    (void)state;
    offer.attributes.object = (struct object_facts){0};
    assert_in_shared_bucket(record_of(leased(100, 900), &FIRST), copy_of(leased(100, 900), &FIRST),
                            offer, STEP_TRANSFER, CONFLICT_NONE);
}

static void raise_fence(struct fences *fences, char *low, char *high, uint64_t since, bool is_whole)
{
    fences_raise(fences, "berlin",
                 &(struct title){FAMILY, since, {low, high}, .is_whole = is_whole});
}

static bool bars(const struct fences *fences, const char *key, uint64_t epoch)
{
    struct origin origin = origin_of_lease(FAMILY, epoch);

    return fences_bar(fences, "berlin", key, &origin);
}

static void fences_agree_with_a_table_of_each_key(void **state)
{
    char *keys[] = {"", "a", "a/", "b", "c", "ca", "d", NULL};
    uint64_t expected[G_N_ELEMENTS(keys) - 1] = {0};
    int count = G_N_ELEMENTS(expected);
    struct fences *fences = fences_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    (void)state;
    for (int turn = 0; turn < 2000; turn++) {
        int low = g_rand_int_range(random, 0, count);
        int high = g_rand_int_range(random, low + 1, count + 1);
        uint64_t since = turn + g_rand_int_range(random, 1, 8);

        raise_fence(fences, keys[low], keys[high], since, false);
        for (int i = 0; i < count; i++) {
            expected[i] = i >= low && i < high ? MAX(expected[i], since) : expected[i];
            assert_false(bars(fences, keys[i], expected[i]));
            assert_true(expected[i] == 0 || bars(fences, keys[i], expected[i] - 1));
        }
    }
    fences_free(fences);
}

static void a_fence_holds_only_for_its_sender_and_family(void **state)
{
    struct fences *fences = fences_new();
    struct origin own = origin_of_lease(FAMILY, 1);
    struct origin other = origin_of_lease(OTHER_FAMILY, 1);

    (void)state;
    raise_fence(fences, "", NULL, 200, false);
    assert_true(fences_bar(fences, "berlin", "k", &own));
    assert_false(fences_bar(fences, "tokyo", "k", &own));
    assert_false(fences_bar(fences, "berlin", "k", &other));
    assert_false(fences_bar(fences, "berlin", "k", &(struct origin){1, FAMILY}));
    fences_free(fences);
}

static void a_first_copy_is_whole_when_every_range_is(void **state)
{
    struct fences *fences = fences_new();

    (void)state;
    raise_fence(fences, "m", NULL, 200, true);
    assert_false(fences_are_whole(fences, "berlin", FAMILY));
    raise_fence(fences, "", "g", 200, true);
    raise_fence(fences, "g", "m", 300, false);
    raise_fence(fences, "g", "m", 100, true);
    assert_false(fences_are_whole(fences, "berlin", FAMILY));
    raise_fence(fences, "g", "m", 300, true);
    assert_true(fences_are_whole(fences, "berlin", FAMILY));
    fences_free(fences);
}

static bool survives_the_wire(char *low, char *high)
{
    uint8_t buffer[NOTE_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));
    union note_storage storage;
    struct note note = {NOTE_WANT_STOCK, .title = {FAMILY, 200, {low, high}, .is_survey = true}};
    struct note read;

    note_encode(&out, &note);

    struct decoder in = decoder_over(buffer, encoded_length(&out));

    return note_decode(&in, &read, &storage) && read.title.family == FAMILY &&
           read.title.since == 200 && read.title.is_survey && !read.title.is_whole &&
           key_range_equal(&read.title.keys, &note.title.keys);
}

static void a_title_whose_range_is_empty_is_nonsense(void **state)
{
    (void)state;
    assert_true(survives_the_wire("", NULL));
    assert_true(survives_the_wire("a", "b"));
    assert_false(survives_the_wire("b", "b"));
    assert_false(survives_the_wire("b", "a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_lease_wins_whatever_the_clocks_say),
        cmocka_unit_test(a_single_daemon_takes_its_place_among_the_leases_by_its_time),
        cmocka_unit_test(a_family_has_one_mark_in_a_lineage_and_stays_solo),
        cmocka_unit_test(an_imprint_stands_in_for_a_missing_record),
        cmocka_unit_test(an_imprint_of_a_later_lease_fences_the_offer),
        cmocka_unit_test(a_late_write_is_undone_by_the_same_offer_again),
        cmocka_unit_test(what_a_user_or_another_family_wrote_is_kept),
        cmocka_unit_test(an_equal_stamp_of_another_lease_shows_no_equal_content),
        cmocka_unit_test(fences_agree_with_a_table_of_each_key),
        cmocka_unit_test(a_fence_holds_only_for_its_sender_and_family),
        cmocka_unit_test(a_first_copy_is_whole_when_every_range_is),
        cmocka_unit_test(a_title_whose_range_is_empty_is_nonsense),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
