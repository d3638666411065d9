#include "controlplane/overwrite/rule.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct origin MONDAY = {100, 1};
static const struct origin TUESDAY = {200, 1};
static const struct item OURS = {.type = ITEM_FILE, .fingerprint = {7, 10, 500, 600}};
static const struct item EDITED = {.type = ITEM_FILE, .fingerprint = {7, 10, 500, 601}};

static struct offer file_offer(struct version version, struct version parent, bool solo)
{
    return (struct offer){
        .pedigree = {version, parent, solo},
        .attributes = {.type = ITEM_FILE, .size = 11},
    };
}

static struct evidence holding(const struct offer *offer, struct version held)
{
    return (struct evidence){offer, .held = held, .held_item = OURS, .found = OURS};
}

static void assert_ruling(struct evidence evidence, enum step step, enum conflict_cause conflict)
{
    struct ruling ruling = overwrite_rule(&evidence);

    assert_int_equal(ruling.step, step);
    assert_int_equal(ruling.conflict, conflict);
}

static void the_same_version_is_a_duplicate_unless_it_was_touched(void **state)
{
    struct offer offer = file_offer((struct version){5, MONDAY}, (struct version){0}, true);
    struct evidence evidence = holding(&offer, offer.pedigree.version);

    (void)state;
    assert_ruling(evidence, STEP_DUPLICATE, CONFLICT_NONE);
    evidence.found = EDITED;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_FOREIGN);
    evidence.found = (struct item){0};
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_NONE);
}

static void an_older_version_changes_nothing(void **state)
{
    struct offer offer = file_offer((struct version){5, MONDAY}, (struct version){0}, true);
    struct evidence evidence = holding(&offer, (struct version){5, TUESDAY});

    (void)state;
    assert_ruling(evidence, STEP_NEWER, CONFLICT_NONE);
    evidence.found = EDITED;
    assert_ruling(evidence, STEP_NEWER, CONFLICT_NONE);
}

static void the_parent_is_overwritten_without_a_query(void **state)
{
    struct version parent = {5, MONDAY};
    struct offer offer = file_offer((struct version){9, TUESDAY}, parent, false);

    (void)state;
    assert_ruling(holding(&offer, parent), STEP_TRANSFER, CONFLICT_NONE);
}

static void a_solo_version_descends_only_from_its_own_origin(void **state)
{
    struct offer offer =
        file_offer((struct version){9, TUESDAY}, (struct version){8, TUESDAY}, true);

    (void)state;
    assert_ruling(holding(&offer, (struct version){2, TUESDAY}), STEP_TRANSFER, CONFLICT_NONE);
    assert_ruling(holding(&offer, (struct version){2, MONDAY}), STEP_TRANSFER,
                  CONFLICT_NO_ANCESTOR);
}

static void anything_else_is_settled_by_the_lineage(void **state)
{
    struct offer offer =
        file_offer((struct version){9, TUESDAY}, (struct version){5, MONDAY}, false);
    struct lineage lineage = {2, {{5, MONDAY}, {9, TUESDAY}}};
    struct evidence evidence = holding(&offer, (struct version){4, MONDAY});

    (void)state;
    assert_ruling(evidence, STEP_QUERY, CONFLICT_NONE);
    evidence.lineage = &lineage;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_NONE);
    /* The source was restored to a time before it wrote this. */
    evidence.held.stamp = 6;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_NO_ANCESTOR);
}

static void equal_content_is_adopted_and_is_no_conflict(void **state)
{
    struct offer offer = file_offer((struct version){9, TUESDAY}, (struct version){0}, true);
    struct evidence seeded = {&offer, .found = OURS};

    (void)state;
    offer.attributes.size = OURS.fingerprint.size;
    assert_ruling(seeded, STEP_COMPARE, CONFLICT_NONE);
    seeded.likeness = LIKENESS_SAME;
    assert_ruling(seeded, STEP_ADOPT, CONFLICT_NONE);
    seeded.likeness = LIKENESS_SAME_BUT_HOLES;
    assert_ruling(seeded, STEP_ADOPT, CONFLICT_NONE);
    seeded.likeness = LIKENESS_DIFFERENT;
    assert_ruling(seeded, STEP_TRANSFER, CONFLICT_FOREIGN);
}

static void attributes_are_never_set_through_a_strangers_hard_link(void **state)
{
    struct offer offer = file_offer((struct version){9, MONDAY}, (struct version){5, MONDAY}, true);
    struct evidence evidence = holding(&offer, offer.pedigree.parent);

    (void)state;
    offer.attributes.size = OURS.fingerprint.size;
    offer.attributes.modified.tv_nsec = (long)OURS.fingerprint.modified_ns;
    evidence.found.link_group = 3;
    evidence.likeness = LIKENESS_SAME;
    assert_ruling(evidence, STEP_COPY, CONFLICT_NONE);
    offer.link.group = evidence.held_link_group = 42;
    assert_ruling(evidence, STEP_ADOPT, CONFLICT_NONE);
    offer.attributes.modified.tv_nsec++;
    assert_ruling(evidence, STEP_COPY, CONFLICT_NONE);
    evidence.has_sibling = true;
    assert_ruling(evidence, STEP_LINK, CONFLICT_NONE);
}

static void what_is_in_the_way_is_kept_even_if_it_is_an_ancestor(void **state)
{
    struct offer offer = file_offer((struct version){9, MONDAY}, (struct version){5, MONDAY}, true);
    struct evidence evidence = holding(&offer, offer.pedigree.parent);

    (void)state;
    evidence.held_item.type = evidence.found.type = ITEM_DIRECTORY;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_IN_THE_WAY);
    offer.attributes = (struct attributes){.type = ITEM_DIRECTORY};
    assert_ruling(evidence, STEP_DIRECTORY, CONFLICT_NONE);
    assert_ruling(holding(&offer, offer.pedigree.parent), STEP_DIRECTORY, CONFLICT_IN_THE_WAY);
}

static struct evidence renamed(struct offer *offer)
{
    struct version was = {5, MONDAY};

    *offer = file_offer((struct version){9, MONDAY}, (struct version){0}, true);
    offer->attributes.size = OURS.fingerprint.size;
    offer->move = (struct move){"old", {{8, MONDAY}, was, true}, false, false};
    return (struct evidence){offer, .old_name = {.held = was, .held_item = OURS, .found = OURS}};
}

static void a_rename_moves_the_old_name_only_if_its_content_is_the_same(void **state)
{
    struct offer offer;
    struct evidence evidence = renamed(&offer);

    (void)state;
    assert_ruling(evidence, STEP_COMPARE_OLD_NAME, CONFLICT_NONE);
    evidence.old_name.likeness = LIKENESS_DIFFERENT;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_NONE);
    evidence.old_name.likeness = LIKENESS_SAME;
    assert_ruling(evidence, STEP_MOVE, CONFLICT_NONE);

    evidence = renamed(&offer);
    offer.move.intact = true;
    assert_ruling(evidence, STEP_MOVE, CONFLICT_NONE);
    evidence.old_name.held.stamp--;
    assert_ruling(evidence, STEP_COMPARE_OLD_NAME, CONFLICT_NONE);
}

static void an_old_name_that_lives_on_is_only_copied_from(void **state)
{
    struct offer offer;
    struct evidence evidence = renamed(&offer);

    (void)state;
    offer.move.is_copy = true;
    assert_ruling(evidence, STEP_COMPARE_OLD_NAME, CONFLICT_NONE);
    evidence.old_name.likeness = LIKENESS_SAME;
    assert_ruling(evidence, STEP_COPY_OLD_NAME, CONFLICT_NONE);
    evidence.has_sibling = true;
    evidence.sibling_id = OURS.fingerprint.id;
    assert_ruling(evidence, STEP_LINK, CONFLICT_NONE);

    evidence.held = offer.pedigree.version;
    evidence.held_item = evidence.found = OURS;
    assert_ruling(evidence, STEP_DUPLICATE, CONFLICT_NONE);
}

static void an_old_name_goes_only_as_its_master_left_it(void **state)
{
    struct offer offer;
    struct evidence evidence = renamed(&offer);

    (void)state;
    evidence.held = offer.pedigree.version;
    evidence.held_item = evidence.found = OURS;
    assert_ruling(evidence, STEP_VACATE, CONFLICT_NONE);
    evidence.old_name.held.stamp++;
    assert_ruling(evidence, STEP_DUPLICATE, CONFLICT_NONE);
    evidence.old_name.held.stamp--;
    evidence.old_name.found = EDITED;
    assert_ruling(evidence, STEP_DUPLICATE, CONFLICT_NONE);
}

static void a_tombstone_removes_only_what_was_sent_and_only_if_deletes_travel(void **state)
{
    struct offer offer = file_offer((struct version){9, MONDAY}, (struct version){5, MONDAY}, true);
    struct evidence evidence = holding(&offer, offer.pedigree.parent);

    (void)state;
    offer.attributes = (struct attributes){.type = ITEM_ABSENT};
    assert_ruling(evidence, STEP_RECORD, CONFLICT_NONE);
    evidence.deletes = true;
    assert_ruling(evidence, STEP_REMOVE, CONFLICT_NONE);
    evidence.found = EDITED;
    assert_ruling(evidence, STEP_REMOVE, CONFLICT_FOREIGN);
    evidence.held_item = (struct item){0};
    assert_ruling(evidence, STEP_RECORD, CONFLICT_NONE);
}

static void an_earlier_old_name_goes_only_if_it_is_known_to_be_an_ancestor(void **state)
{
    struct offer offer;
    struct evidence evidence = renamed(&offer);

    (void)state;
    evidence.old_name.held.stamp--;
    assert_true(overwrite_can_vacate(&evidence));
    offer.move.tombstone.solo = false;
    assert_false(overwrite_can_vacate(&evidence));
    evidence.old_name.held.stamp++;
    assert_true(overwrite_can_vacate(&evidence));
}

static void a_local_change_is_minted_before_anything_may_overwrite_it(void **state)
{
    struct offer offer = file_offer((struct version){9, MONDAY}, (struct version){5, MONDAY}, true);
    struct evidence evidence = holding(&offer, offer.pedigree.parent);

    (void)state;
    evidence.found = EDITED;
    evidence.has_unminted_change = true;
    assert_ruling(evidence, STEP_MINT, CONFLICT_NONE);
    evidence.held = offer.pedigree.version;
    assert_ruling(evidence, STEP_DUPLICATE, CONFLICT_NONE);
}

static void the_same_version_lands_again_only_to_mend_or_to_add(void **state)
{
    struct offer offer =
        file_offer((struct version){9, MONDAY}, (struct version){5, TUESDAY}, false);
    struct evidence evidence = holding(&offer, offer.pedigree.version);

    (void)state;
    evidence.held_dropped = offer.dropped = 1U << DROPPED_OWNER;
    assert_ruling(evidence, STEP_DUPLICATE, CONFLICT_NONE);
    offer.dropped = 0;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_NONE);
    evidence.held_dropped = 0;
    evidence.held_is_suspect = true;
    assert_ruling(evidence, STEP_TRANSFER, CONFLICT_FOREIGN);
}

static void a_placeholder_takes_attributes_even_from_below_its_tombstone(void **state)
{
    struct offer offer = {.pedigree = {{5, MONDAY}, .solo = true},
                          .attributes.type = ITEM_DIRECTORY};
    struct evidence evidence = {&offer, .held = {9, TUESDAY}, .held_is_tombstone = true,
                                .found.type = ITEM_DIRECTORY};

    (void)state;
    assert_ruling(evidence, STEP_NEWER, CONFLICT_NONE);
    evidence.is_placeholder = true;
    assert_ruling(evidence, STEP_LEFTOVER, CONFLICT_NONE);
}

static void without_deletes_a_directory_goes_only_if_it_was_renamed(void **state)
{
    struct offer offer = {.pedigree = {{5, MONDAY}, .solo = true}};
    struct evidence evidence = {&offer, .found.type = ITEM_DIRECTORY};

    (void)state;
    assert_ruling(evidence, STEP_RECORD, CONFLICT_NONE);
    offer.vacated = true;
    assert_ruling(evidence, STEP_REMOVE, CONFLICT_NONE);
}

static void a_stamp_is_no_later_than_now_but_above_its_parent(void **state)
{
    struct pedigree first = version_mint(&(struct pedigree){0}, &MONDAY, 900, 50);
    struct pedigree second = version_mint(&first, &MONDAY, 10, 20);
    struct pedigree third = version_mint(&second, &TUESDAY, 70, 80);

    (void)state;
    assert_int_equal(first.version.stamp, 50);
    assert_int_equal(second.version.stamp, 51);
    assert_int_equal(third.version.stamp, 70);
    assert_true(first.solo && second.solo);
    assert_false(third.solo || version_mint(&third, &TUESDAY, 90, 99).solo);
    assert_int_equal(version_compare(&third.parent, &second.version), 0);
}

static void a_full_lineage_forgets_its_oldest_origin(void **state)
{
    struct lineage lineage = {0};

    (void)state;
    for (uint64_t i = 1; i <= LINEAGE_MAX + 1; i++)
        lineage_add(&lineage, &(struct version){i, {i, 0}});
    assert_int_equal(lineage.count, LINEAGE_MAX);
    assert_false(lineage_covers(&lineage, &(struct version){1, {1, 0}}));
    assert_true(lineage_covers(&lineage, &(struct version){2, {2, 0}}));
    assert_true(lineage_covers(&lineage, &(struct version){LINEAGE_MAX + 1, {LINEAGE_MAX + 1, 0}}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_version_is_a_duplicate_unless_it_was_touched),
        cmocka_unit_test(an_older_version_changes_nothing),
        cmocka_unit_test(the_parent_is_overwritten_without_a_query),
        cmocka_unit_test(a_solo_version_descends_only_from_its_own_origin),
        cmocka_unit_test(anything_else_is_settled_by_the_lineage),
        cmocka_unit_test(equal_content_is_adopted_and_is_no_conflict),
        cmocka_unit_test(attributes_are_never_set_through_a_strangers_hard_link),
        cmocka_unit_test(what_is_in_the_way_is_kept_even_if_it_is_an_ancestor),
        cmocka_unit_test(a_rename_moves_the_old_name_only_if_its_content_is_the_same),
        cmocka_unit_test(an_old_name_that_lives_on_is_only_copied_from),
        cmocka_unit_test(an_old_name_goes_only_as_its_master_left_it),
        cmocka_unit_test(a_tombstone_removes_only_what_was_sent_and_only_if_deletes_travel),
        cmocka_unit_test(an_earlier_old_name_goes_only_if_it_is_known_to_be_an_ancestor),
        cmocka_unit_test(a_local_change_is_minted_before_anything_may_overwrite_it),
        cmocka_unit_test(the_same_version_lands_again_only_to_mend_or_to_add),
        cmocka_unit_test(a_placeholder_takes_attributes_even_from_below_its_tombstone),
        cmocka_unit_test(without_deletes_a_directory_goes_only_if_it_was_renamed),
        cmocka_unit_test(a_stamp_is_no_later_than_now_but_above_its_parent),
        cmocka_unit_test(a_full_lineage_forgets_its_oldest_origin),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
