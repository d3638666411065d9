/* Every metric, and where in a daemon's status its value stands. docs/monitoring.md lists them. */
#pragma once

#include "controlplane/metrics/subjects.h"

/* How a field becomes samples. */
enum metric_form {
    FORM_NUMBER, /* a number, or a flag as 0 or 1 */
    FORM_TIME,   /* ISO 8601, as seconds since 1970 */
    FORM_LENGTH, /* of an array */
    FORM_IS,     /* 1 if the text is `choices`, else 0 */
    FORM_COUNTS, /* an object of numbers: a sample for each, with its name in `label` */
    FORM_CHOICE, /* a sample for each word of `choices`, in `label`: 1 for the field's, else 0 */
    FORM_INFO,   /* 1, with a label for each of several fields, which spaces separate */
};

struct metric {
    const char *name;  /* a counter's ends with _total */
    const char *field; /* FIELD or FIELD.FIELD. One that is missing gives no sample */
    const char *help;
    enum subject_kind subject;
    enum metric_form form;
    const char *label;
    const char *choices;
    double divisor; /* to the base unit; 0 for none */
    unsigned needs; /* enum subject_trait: a subject that lacks one has no sample */
};

/* Ends with one that has no name. */
extern const struct metric metrics[];
