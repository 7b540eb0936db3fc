#include "client/view/json.h"

#include "client/view/text.h"
#include "common/message.h"

json_object *new_text(const char *text)
{
    g_autofree char *safe = text_safe(text);
    return json_object_new_string(safe);
}

json_object *new_bytes(ProtobufCBinaryData bytes)
{
    AUTO_FREE char *text = bytes_to_string(bytes);
    return new_text(text);
}

json_object *new_decimal(double value)
{
    g_autofree char *digits = g_strdup_printf("%.6f", value);
    return json_object_new_double_s(value, digits);
}

json_object *put(json_object *object, const char *key, json_object *value)
{
    json_object_object_add(object, key, value);
    return value;
}

json_object *append_object(json_object *array)
{
    json_object *object = json_object_new_object();
    json_object_array_add(array, object);
    return object;
}

void put_host(json_object *object, const Pb__Host *host)
{
    put(object, "host", new_bytes(host->name));
    put(object, "kernel", new_bytes(host->kernel));
    put(object, "architecture", new_text(host->architecture));
    put(object, "virtualization", new_text(host->virtualization));
    put(object, "container", new_text(host->container));
    put(object, "pmu", json_object_new_boolean(host->pmu));
    put(object, "perf_event_paranoid", json_object_new_int(host->perf_event_paranoid));
}

void print_json(json_object *root, FILE *out)
{
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    fprintf(out, "%s\n", json_object_to_json_string_ext(root, style));
}
