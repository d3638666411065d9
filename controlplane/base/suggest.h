/* What an operator may have meant by a word that is not known. */
#pragma once

#include <glib.h>

/* The one of `choices` that is a slip or two away from `typed`, in any letter case; or NULL. */
const char *suggest_nearest(const char *typed, const GPtrArray *choices);
