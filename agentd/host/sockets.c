#include "agentd/host/sockets.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#define MOST_NAMES 8192
#define INTERNET_FIELDS 10 /* up to the inode, which is the last */
#define UNIX_FIELDS 7

void sockets_deinit(struct sockets *sockets)
{
    MAP_FOREACH(slot, &sockets->names)
        free(slot->pointer);
    map_deinit(&sockets->names);
}

/* Returns the rest of the line, or NULL if it has too few. */
static char *split(char *line, char **fields, size_t count)
{
    line[strcspn(line, "\n")] = '\0';
    for (size_t i = 0; i < count; i++) {
        if (!(fields[i] = strtok_r(i ? NULL : line, " ", &line)))
            return NULL;
    }
    return line;
}

/* From 32-bit words in hexadecimal, each in this machine's byte order, and a port. */
static char *internet_name(const char *protocol, const char *before, const char *field)
{
    uint32_t words[4] = {0};
    size_t count = MIN(strcspn(field, ":") / 8, COUNT_OF(words));
    for (size_t i = 0; i < count; i++) {
        char digits[9] = "";
        memcpy(digits, field + 8 * i, 8);
        words[i] = (uint32_t)strtoul(digits, NULL, 16);
    }
    char address[INET6_ADDRSTRLEN] = "";
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, address, sizeof(address));
    return xasprintf(count == 1 ? "%.3s %s%s:%lu" : "%.3s %s[%s]:%lu", protocol, before, address,
                     strtoul(strchrnul(field, ':') + !!strchr(field, ':'), NULL, 16));
}

static void read_table(struct sockets *sockets, uint32_t tid, const char *table, uint64_t wanted)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/net/%s", tid, table), *line = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    size_t capacity = 0, count = strcmp(table, "unix") ? INTERNET_FIELDS : UNIX_FIELDS;
    while (getline(&line, &capacity, file) > 0) {
        char *fields[INTERNET_FIELDS], *rest = split(line, fields, count);
        uint64_t inode = rest ? strtoul(fields[count - 1], NULL, 10) : 0;
        if (!inode || inode == UINT64_MAX ||
            (inode != wanted && sockets->names.count >= MOST_NAMES))
            continue;
        struct map_slot *slot = map_put(&sockets->names, inode);
        free(TAKE(slot->pointer));
        if (count == UNIX_FIELDS)
            slot->pointer = *rest ? xasprintf("unix %s", rest) : NULL;
        else if (strstr(fields[2], ":0000"))
            slot->pointer = internet_name(table, "listening on ", fields[1]);
        else
            slot->pointer = internet_name(table, "", fields[2]);
    }
    (void)fclose(file);
}

static const char *table_for(const char *protocol)
{
    static const char *const tables[][2] = {{"TCP", "tcp"},   {"TCPv6", "tcp6"},
                                            {"UDP", "udp"},   {"UDPv6", "udp6"},
                                            {"UNIX", "unix"}, {"UNIX-STREAM", "unix"}};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (strcmp(protocol, tables[i][0]) == 0)
            return tables[i][1];
    }
    return NULL;
}

void sockets_describe(struct sockets *sockets, uint32_t tid, struct wait_object *object,
                      bool may_read)
{
    const char *table = object->socket ? table_for(object->protocol) : NULL;
    if (!table)
        return;
    if (may_read && !map_find(&sockets->names, object->socket)) {
        if (sockets->names.count >= MOST_NAMES)
            sockets_deinit(sockets);
        read_table(sockets, tid, table, object->socket);
        map_put(&sockets->names, object->socket);
    }
    const char *name = map_pointer(&sockets->names, object->socket);
    if (name)
        (void)snprintf(object->text, sizeof(object->text), "%s", name);
}
