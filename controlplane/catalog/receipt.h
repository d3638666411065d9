/*
 * A file beside the database that says how many commits have been durable. RocksDB takes a log or a
 * manifest that is cut short for a crash's doing, and opens without a word; this tells the two
 * apart. It is written after a sync and never synced itself, so it can only say too little.
 */
#pragma once

#include <stdint.h>

struct receipt;

/* Makes it if need be. NULL, with errno, if it cannot be opened. */
struct receipt *receipt_open(const char *catalog_path);
void receipt_close(struct receipt *receipt);

/* 0 if it is new or damaged. These two: any thread. */
uint64_t receipt_commits(struct receipt *receipt);
void receipt_raise(struct receipt *receipt, uint64_t commits);
