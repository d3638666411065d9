/*
 * Syncs RocksDB's write-ahead logs, to which it writes each commit at once. Its own call for that
 * aborts the process if another thread's write has just failed, as on a full disk.
 */
#pragma once

struct log_files;

/* NULL, with errno, if the catalog's directory cannot be opened. */
struct log_files *log_files_open(const char *catalog_path);
void log_files_close(struct log_files *files);

/* Makes every commit so far durable. Blocks; any thread. Once it has failed, it always does. */
int log_files_sync(struct log_files *files);
