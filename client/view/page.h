/* A page of text in which each paragraph has a label. What is said on it is made safe here. */
#pragma once

#include "client/view/text.h"
#include "proto/profile.pb-c.h"

struct page {
    FILE *out;
    struct terminal terminal;
    GString *line; /* the paragraph so far */
    /* If it is set, it is given each paragraph as it stands, and nothing is printed. */
    void (*keep)(void *keeper, const char *label, const char *text, bool warning);
    void *keeper;
};

#define SAY(page, ...) g_string_append_printf((page)->line, __VA_ARGS__)

void say_bytes(struct page *page, const char *before, ProtobufCBinaryData bytes);
void end_line(struct page *page, const char *label, bool warning);
void print_host(struct page *page, const Pb__Host *host);
