/* Asks masters to offer keys again, as when they were changed here by hand. The steward's thread.
 */
#pragma once

#include "controlplane/catalog/progress.h"
#include "controlplane/steward/state.h"

struct slave;

struct mending {
    struct key_set wanted;
    struct timer gathering;
    unsigned masters; /* the sites that are accepted */
    bool wants_everything;
    bool has_forgotten; /* keys, in this run; perhaps some that were minted here */
};

/* One master's way through the wanted keys. */
struct asking {
    bool running;
    bool again;
    char *after;
};

void mend_init(struct mending *mending, struct steward *steward);
void mend_clear(struct mending *mending);

/* Every master is asked, now or when it comes, until an offer of the key has been taken. */
void mend_ask(struct steward *steward, const char *key);
/* A replica's key is not as the catalog says. Masters that were asked are asked `again` or not. */
void mend_found_foreign(struct steward *steward, const char *key, bool again);
void mend_ask_for_everything(struct steward *steward);
void mend_stop_asking(struct steward *steward, const char *key);
/* What the key holds counts as foreign for the next offer, even one of the same version. */
void mend_suspect(struct steward *steward, const char *key);

/* For the slaves. Asking goes on as the stream has room. */
void mend_begin_asking(struct slave *slave);
void mend_go_on_asking(struct slave *slave);
/* A key that is not here and that no master has is not missing. */
void mend_hear_no_offer(struct slave *slave, const char *key);
/* Has the master been asked for all that is wanted? If not, it will be. */
bool mend_has_asked(const struct slave *slave);
