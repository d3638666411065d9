#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/print.h"

static void print_moment(const char *lead, const json_t *result, const char *name)
{
    int64_t age = g_get_real_time() / G_USEC_PER_SEC - seconds_of(result, name);

    printf("%s at %s, %s ago.\n", lead, local_time_of(result, name).text,
           units_time((double)MAX(age, 0)).text);
}

static void print_new_role(const json_t *result, const char *role)
{
    const json_t *volume = volume_of(result);

    printf("Volume %s is %s, at epoch %.0f and watermark %.0f.\n", text_of(result, "store"), role,
           number_of(volume, "epoch"), number_of(volume, "watermark"));
}

static void print_promoted_volume(const json_t *result)
{
    print_new_role(result, "the primary");
    if (flag_of(result, "forced"))
        puts("It was forced, so it may lack writes that the old primary answered.");
    printf("It is served at nbd+unix:///%s?socket=%s\n", text_of(result, "store"),
           text_of(result, "nbd"));
}

static void print_demoted_volume(const json_t *result)
{
    print_new_role(result, "a replica");
    if (flag_of(result, "discarded"))
        puts("What the primary lacks is given up, and its task will overwrite that.");
}

void print_promoted(const json_t *result)
{
    const json_t *site;

    if (volume_of(result)) {
        print_promoted_volume(result);
        return;
    }
    printf("Store %s is writable.\n", text_of(result, "store"));
    for (size_t i = 0; (site = element_of(result, "connected", i)); i++)
        printf("Its source %s is connected now, and its changes still land here.\n",
               json_string_value(site));
    if (!element_of(result, "connected", 0) && *text_of(result, "last_heard"))
        print_moment("It last heard from its source", result, "last_heard");
    else if (!element_of(result, "connected", 0))
        puts("It has never heard from its source.");
    if (*text_of(result, "last_received"))
        print_moment("The last change landed", result, "last_received");
    if (number_of(result, "foreign") > 0)
        printf("It was waiting for its source to mend %s changed here.\n",
               count_of(number_of(result, "foreign"), "key").text);
    if (!flag_of(result, "whole"))
        puts("Its first copy never finished, so it may lack keys.");
}

void print_demoted(const json_t *result)
{
    const char *store = text_of(result, "store");
    double stranded = number_of(result, "stranded");
    double pending = number_of(result, "unsent") - stranded;

    if (volume_of(result)) {
        print_demoted_volume(result);
        return;
    }
    printf("Store %s is a replica.\n", store);
    if (json_object_get(result, "discarded")) {
        printf("Discarded %s.\n", count_of(number_of(result, "discarded"), "unsent change").text);
        if (number_of(result, "kept_aside") > 0)
            printf("Kept %s aside; see `spate conflicts %s`.\n",
                   count_of(number_of(result, "kept_aside"), "file").text, store);
        return;
    }
    if (pending > 0)
        printf("Its tasks have %s left to send; `spate wait` waits for that.\n",
               count_of(pending, "change").text);
    if (stranded > 0)
        printf("No task sends %s made here.\n", count_of(stranded, "change").text);
}
