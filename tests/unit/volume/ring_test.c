#include "controlplane/volume/ring.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    POSTERS = 3,
    NOTES = 3000,
    BURST = 6000, /* more than either queue holds */
};

struct scene {
    struct ring *ring;
    int pipe[2];
    char byte;
    struct ring_completion completion;
    int completions;
    int result;
    bool is_reading;
    int ticks;
    ssize_t written;
    int next_note[POSTERS];
    int stray_notes;
    bool stopped;
};

static struct scene scene;

static void note_stop(void *unused)
{
    (void)unused;
    scene.stopped = true;
}

static void note_result(struct ring_completion *completion, int result)
{
    (void)completion;
    scene.completions++;
    scene.result = result;
}

static void start(struct ring_hooks hooks)
{
    hooks.stopped = note_stop;
    scene = (struct scene){.completion.done = note_result};
    assert_int_equal(pipe(scene.pipe), 0);
    scene.ring = ring_start(hooks, NULL);
    assert_non_null(scene.ring);
}

static void finish(void)
{
    ring_stop(scene.ring);
    ring_free(scene.ring);
    assert_true(scene.stopped);
    close(scene.pipe[0]);
    close(scene.pipe[1]);
}

struct note {
    struct errand errand;
    int poster;
    int number;
};

static void take_note(struct errand *errand)
{
    struct note *note = CONTAINER_OF(errand, struct note, errand);

    scene.stray_notes += note->number != scene.next_note[note->poster]++;
    g_free(note);
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static void *post_notes(void *poster)
{
    for (int i = 0; i < NOTES; i++) {
        struct note *note = g_new(struct note, 1);

        *note = (struct note){{.run = take_note}, GPOINTER_TO_INT(poster), i};
        ring_post(scene.ring, &note->errand);
        /* With no tick, a wake-up that is lost hangs here. */
        if (i % 1000 == 0)
            g_usleep(25 * 1000);
        if (i % 50 == 0)
            ring_call(scene.ring, do_nothing, NULL);
    }
    return NULL;
}

static void errands_run_in_order_and_wake_the_thread(void **state)
{
    GThread *posters[POSTERS];

    (void)state;
    start((struct ring_hooks){0});
    for (int i = 0; i < POSTERS; i++)
        posters[i] = g_thread_new("poster", post_notes, GINT_TO_POINTER(i));
    for (int i = 0; i < POSTERS; i++)
        g_thread_join(posters[i]);
    finish();
    assert_int_equal(scene.stray_notes, 0);
    for (int i = 0; i < POSTERS; i++)
        assert_int_equal(scene.next_note[i], NOTES);
}

static void prepare_burst(void *unused)
{
    (void)unused;
    for (int i = 0; i < BURST; i++)
        io_uring_prep_nop(ring_prepare(scene.ring, &scene.completion));
}

static void a_burst_beyond_the_queues_completes(void **state)
{
    (void)state;
    start((struct ring_hooks){0});
    ring_call(scene.ring, prepare_burst, NULL);
    finish();
    assert_int_equal(scene.completions, BURST);
}

static void read_pipe(void *unused)
{
    (void)unused;
    io_uring_prep_read(ring_prepare(scene.ring, &scene.completion), scene.pipe[0], &scene.byte, 1,
                       0);
}

static void stopping_waits_for_what_is_out(void **state)
{
    (void)state;
    start((struct ring_hooks){0});
    ring_call(scene.ring, read_pipe, NULL);
    ring_stop(scene.ring);
    g_usleep(30 * 1000);
    assert_int_equal(write(scene.pipe[1], "x", 1), 1);
    finish();
    assert_int_equal(scene.result, 1);
    assert_int_equal(scene.byte, 'x');
}

static void write_at_third_tick(void *unused)
{
    (void)unused;
    if (scene.is_reading && ++scene.ticks == 3)
        scene.written = write(scene.pipe[1], "x", 1);
}

static void read_until_ticks(void *unused)
{
    scene.is_reading = true;
    read_pipe(unused);
}

static void ticks_come_while_a_read_waits(void **state)
{
    (void)state;
    start((struct ring_hooks){.tick = write_at_third_tick, .tick_interval = MILLISECONDS(5)});
    ring_call(scene.ring, read_until_ticks, NULL);
    finish();
    assert_int_equal(scene.completions, 1);
    assert_int_equal(scene.written, 1);
    assert_int_equal(scene.result, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errands_run_in_order_and_wake_the_thread),
        cmocka_unit_test(a_burst_beyond_the_queues_completes),
        cmocka_unit_test(stopping_waits_for_what_is_out),
        cmocka_unit_test(ticks_come_while_a_read_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
