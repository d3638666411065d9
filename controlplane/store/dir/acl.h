/* Access ACLs in the form of the kernel's xattr. A malformed one is never read past its end. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Does to the ACL what chmod would. */
void acl_follow_mode(uint8_t *acl, size_t length, mode_t mode);

/*
 * For a file that gets another group than it should: narrows the ACL, which may be empty, and
 * returns a mode, so that members of neither group gain anything.
 */
mode_t acl_narrow_for_other_group(uint8_t *acl, size_t length, mode_t mode);

/* The widest mode that gives nobody more than the ACL did. */
mode_t acl_mode_without(const uint8_t *acl, size_t length, mode_t mode);
