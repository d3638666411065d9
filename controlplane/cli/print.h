/* Results for people, on standard output. */
#pragma once

#include <jansson.h>

void print_id(const json_t *id);
void print_token(const json_t *result);
void print_notice(const json_t *task);
void print_peers(const json_t *peers);
void print_stores(const json_t *stores);
void print_tasks(const json_t *tasks);
void print_status(const json_t *status);
void print_key(const json_t *facts);
void print_restored(const json_t *restored);
void print_promoted(const json_t *result);
void print_demoted(const json_t *result);
