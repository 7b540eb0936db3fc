/* The last step of making an annotation: its lines get their text, their neighbours and an order.
 */
#pragma once

#include "client/query/annotation.h"

/* `md5s` has one for each passage. See struct source_evidence for that and `latest_unix_s`. */
void annotation_add_source(struct annotation *annotation, const struct source_options *options,
                           const char *const *md5s, uint64_t latest_unix_s);
