/* Network namespaces for tests of ports. They have no names, and end with their last user. */
#pragma once

/* Two namespaces joined by a veth: left0 has 10.9.0.1 and fd09::1, right0 10.9.0.2 and fd09::2. */
struct network_pair {
    int left, right;
};

/* A namespace with only its loopback. Skips the test if this user cannot make one. */
int network_create(void);
struct network_pair network_create_pair(const char *link_options);

/* Runs a command there, split at spaces, and returns what it printed. It must succeed. */
const char *network_run(int network, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Moves this thread there, and back. */
void network_enter(int network);
void network_leave(void);
