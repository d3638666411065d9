/* What a verify tells its operator; verify.h has the fields. */
#pragma once

#include "controlplane/verify/audit.h"

void findings_open(struct audit *audit);
void findings_close(struct audit *audit);

/* `source` is NULL for a finding that is not the key's last word. `detail` may be NULL. */
void findings_add(struct party *party, const char *key, const struct portrait *source,
                  enum finding finding, const char *detail);

/* False while the operator is too far behind. */
bool findings_have_room(const struct audit *audit);
void findings_resume(struct audit *audit);
void findings_tell_last(struct audit *audit);
