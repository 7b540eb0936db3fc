/* For a target whose input is a Script. Linking this gives it a mutator that knows the schema. */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.pb-c.h"

/* NULL if it is none. It lasts until the next call. */
Pb__Script *script_parse(const uint8_t *data, size_t size);
/* Gives `batch`, if it is not NULL, the step's columns, if it has any, until the next call. */
void script_fill_batch(const Pb__Step *step, Pb__Batch *batch);
/* A whole zstd frame, which lasts until the next call. */
ProtobufCBinaryData script_compress(ProtobufCBinaryData plain);
