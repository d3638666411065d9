/* The two parts of s3://BUCKET[/PREFIX]. The caller g_free()s them. */
#pragma once

char *location_bucket(const char *location);
/* Empty, or ends in a slash. */
char *location_prefix(const char *location);
/* As it is stored: s3://BUCKET[/PREFIX]. */
char *location_canonical(const char *location);
