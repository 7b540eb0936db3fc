/* Building a JSON document whose strings are safe and whose decimals have six places. */
#pragma once

#include "proto/profile.pb-c.h"

#include <json.h>
#include <stdio.h>

json_object *new_text(const char *text);
json_object *new_bytes(ProtobufCBinaryData bytes);
json_object *new_decimal(double value);

/* Both return the new member, which belongs to its container. */
json_object *put(json_object *object, const char *key, json_object *value);
json_object *append_object(json_object *array);

void put_host(json_object *object, const Pb__Host *host);
void print_json(json_object *root, FILE *out);
