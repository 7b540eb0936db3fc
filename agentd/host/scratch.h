#pragma once

/* A file with no name, or -1. It is in memory, or on a kernel with no memfd, in `directory`. */
int scratch_file(int directory);
