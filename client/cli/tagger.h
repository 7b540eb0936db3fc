/*
 * Merges the output of many commands into this process's own, a whole line at a time and each
 * behind its tag. A thread does the writing, so a reader that stalls holds up only the commands.
 */
#pragma once

#include "common/error.h"

struct tagger;

MUST_USE struct error *tagger_create(struct tagger **tagger);
/* A descriptor that does not block, whose lines go to `destination`; or -1. `tag` is borrowed. */
int tagger_open(struct tagger *tagger, const char *tag, int destination);
/* Close those descriptors first. It returns once all is written. Accepts NULL. */
void tagger_destroy(struct tagger *tagger);
