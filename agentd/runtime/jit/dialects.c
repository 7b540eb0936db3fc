#include "agentd/runtime/jit/dialects.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

enum dialect dialect_of_path(const char *path)
{
    static const struct {
        const char *pattern;
        enum dialect dialect;
    } files[] = {
        {"node", DIALECT_NODE},
        {"nodejs", DIALECT_NODE},
        {"node-[0-9]*", DIALECT_NODE},
        {"libnode.so*", DIALECT_NODE},
        {"libcoreclr.so", DIALECT_DOTNET},
        {"memfd:doublemapper*", DIALECT_DOTNET}, /* for a program that is one file */
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (fnmatch(files[i].pattern, base_name(path), 0) == 0)
            return files[i].dialect;
    }
    return DIALECT_OTHER;
}

/* Cuts ":NUMBER" off the end, and returns the number; 0 if there is none. */
static uint32_t cut_number(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* A name can have spaces ("get length"), and so can a path. */
static char *find_script(char *text)
{
    for (char *space = strchr(text, ' '); space; space = strchr(space + 1, ' ')) {
        size_t scheme = strspn(space + 1, "abcdefghijklmnopqrstuvwxyz");
        if (space[1] == '/' || strncmp(space, " [worker ", 9) == 0 ||
            (scheme && space[1 + scheme] == ':' && !isdigit(space[2 + scheme])))
            return space;
    }
    return strrchr(text, ' ');
}

/* "JS:*name /path/script.js:LINE:COLUMN", where the marks before the name give the tier. */
static void parse_v8(char *text, struct made_name *made, struct symbol *symbol)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    size_t kind = 0;
    while (kind < COUNT_OF(kinds) && strncmp(text, kinds[kind], strlen(kinds[kind])) != 0)
        kind++;
    if (kind == COUNT_OF(kinds))
        return;
    text += strlen(kinds[kind]);
    text += strspn(text, "~^+*'");
    symbol->name = text;
    uint32_t last = cut_number(text);
    char *space = last ? find_script(text) : NULL;
    symbol->line = cut_number(text) ?: last;
    if (space) {
        *space++ = '\0';
        symbol->file = space + (strncmp(space, "file://", 7) == 0 ? 7 : 0);
    }
    if (!*text) {
        (void)snprintf(made->text, sizeof(made->text), "(anonymous %.900s:%u)",
                       base_name(symbol->file), symbol->line);
        symbol->name = made->text;
    }
}

/* "RESULT [Assembly] Type::Method(PARAMETERS)[Tier]" */
static void parse_dotnet(char *text, struct symbol *symbol)
{
    char *method = strstr(text, "::"), *type = NULL;
    for (char *at = text; method && (at = strstr(at, "] ")) && at < method; at += 2)
        type = at + 2;
    if (!type)
        return;
    method[strcspn(method, "(")] = '\0';
    symbol->name = type;
}

void dialect_parse(enum dialect dialect, char *text, struct made_name *made, struct symbol *symbol)
{
    symbol->name = text;
    symbol->file = "";
    if (dialect == DIALECT_DOTNET)
        parse_dotnet(text, symbol);
    else
        parse_v8(text, made, symbol); /* Deno and Chromium have V8 too */
}
