/*
 * The kernel's copy of a stack stops at the first page that is absent, such as the untouched part
 * of a large local array, and would do so in every sample. Reading the page from outside, once,
 * puts the kernel's shared page of zeroes there, which takes no memory and changes no content.
 */
#pragma once

#include "common/base.h"

/* Reads a byte of each page from `start` to `last`, both on the thread's stack. */
void stack_holes_fill(uint32_t tid, uint64_t start, uint64_t last);
