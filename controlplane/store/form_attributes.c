/* A file's mode, owners and time, as rclone writes them in an object's metadata. */
#include "controlplane/store/form_values.h"

#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>

#define DIGITS "0123456789"

enum {
    NS_PER_SECOND = 1000000000,
    FRACTION_DIGITS = 9,
};

static unsigned type_bits(enum item_type type)
{
    static const unsigned bits[ITEM_TYPES] = {
        [ITEM_FILE] = S_IFREG,
        [ITEM_DIRECTORY] = S_IFDIR,
        [ITEM_SYMLINK] = S_IFLNK,
        [ITEM_FIFO] = S_IFIFO,
    };

    return bits[type];
}

/* Seconds with a sign and a fraction: a quarter of a second before 1970 is -0.25. */
static void format_time(struct timespec time, char *text, size_t room)
{
    bool is_negative = time.tv_sec < 0;
    uint64_t seconds = is_negative ? -(uint64_t)time.tv_sec : (uint64_t)time.tv_sec;
    long fraction = time.tv_nsec;

    if (is_negative && fraction > 0) {
        seconds--;
        fraction = NS_PER_SECOND - fraction;
    }
    int length =
        g_snprintf(text, room, "%s%" PRIu64 ".%09ld", is_negative ? "-" : "", seconds, fraction);

    while (text[length - 1] == '0')
        length--;
    text[text[length - 1] == '.' ? length - 1 : length] = '\0';
}

struct form_text form_attribute_format(enum form_attribute which, const struct attributes *file)
{
    struct form_text made;

    if (which == FORM_TIME)
        format_time(file->modified, made.text, sizeof(made.text));
    else if (which == FORM_MODE)
        g_snprintf(made.text, sizeof(made.text), "%o",
                   type_bits(file->type) | (file->mode & ALLPERMS));
    else
        g_snprintf(made.text, sizeof(made.text), "%" PRIu32,
                   which == FORM_OWNER ? file->owner : file->group);
    return made;
}

static bool parse_mode(const char *text, struct attributes *file)
{
    guint64 mode = 0;

    if (!g_ascii_string_to_unsigned(text, 8, 0, S_IFMT | ALLPERMS, &mode, NULL))
        return false;
    if (S_ISFIFO(mode) && file->type == ITEM_FILE && file->size == 0)
        file->type = ITEM_FIFO;
    /* A `mode` of 1 or 20 is some program's own, and would lock the owner out. */
    if ((mode & S_IFMT) == 0 ? strlen(text) < 3 : (mode & S_IFMT) != type_bits(file->type))
        return false;
    file->mode = mode & ALLPERMS;
    return true;
}

static bool parse_id(const char *text, uint32_t *id)
{
    guint64 number = 0;

    if ((text[0] == '0' && text[1] != '\0') ||
        !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, &number, NULL))
        return false;
    *id = (uint32_t)number;
    return true;
}

/* Cuts a dot and its digits out of `text`, and gives them as nanoseconds. */
static long cut_fraction(char *text)
{
    char *dot = strchr(text, '.');
    size_t digits = dot ? strspn(dot + 1, DIGITS) : 0;
    long fraction = 0;

    if (digits == 0)
        return 0;
    for (size_t i = 0; i < FRACTION_DIGITS; i++)
        fraction = fraction * 10 + (i < digits ? dot[1 + i] - '0' : 0);
    memmove(dot, dot + 1 + digits, strlen(dot + 1 + digits) + 1);
    return fraction;
}

static bool is_decimal(const char *text)
{
    const char *rest = text + strspn(text, DIGITS);

    return rest > text &&
           (rest[0] == '\0' || (rest[0] == '.' && rest[1 + strspn(rest + 1, DIGITS)] == '\0'));
}

static bool parse_time(char *text, struct timespec *time)
{
    bool is_number = is_decimal(text + (text[0] == '-'));
    long fraction = cut_fraction(text);
    gint64 seconds = 0;

    if (is_number) {
        bool borrows = text[0] == '-' && fraction > 0;

        if (!g_ascii_string_to_signed(text, 10, INT64_MIN + borrows, INT64_MAX, &seconds, NULL))
            return false;
        *time = (struct timespec){seconds - borrows, borrows ? NS_PER_SECOND - fraction : fraction};
        return true;
    }

    g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(text, NULL);

    if (date)
        *time = (struct timespec){g_date_time_to_unix(date), fraction};
    return date != NULL;
}

bool form_attribute_parse(enum form_attribute which, struct bytes value, struct attributes *file)
{
    struct form_text copy = {0};

    if (value.length == 0 || value.length >= sizeof(copy.text) ||
        memchr(value.data, '\0', value.length))
        return false;
    memcpy(copy.text, value.data, value.length);
    if (which == FORM_TIME)
        return parse_time(copy.text, &file->modified);
    if (which == FORM_MODE)
        return parse_mode(copy.text, file);
    return parse_id(copy.text, which == FORM_OWNER ? &file->owner : &file->group);
}
