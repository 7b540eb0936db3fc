/* Finds, among names that are offered one by one, the one that the user most likely meant. */
#pragma once

#include "common/base.h"

#define NEAREST_SIZE 128

/* Set `typed`, and leave the rest zero. */
struct nearest {
    const char *typed;
    char name[NEAREST_SIZE]; /* "" while none is close enough */
    size_t distance;
};

/* Case is ignored, and so is the difference between - and _. */
void nearest_offer(struct nearest *nearest, const char *name);
