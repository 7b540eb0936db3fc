#include "client/store/libarchive.h"

#include <dlfcn.h>

#define LOAD(name) &&(libarchive.name = dlsym(library, "archive_" #name))

struct libarchive libarchive;

struct error *libarchive_load(void)
{
    void *library = dlopen("libarchive.so.13", RTLD_LAZY);
    bool loaded = library LIBARCHIVE_FUNCTIONS(LOAD);
    return loaded ? NULL : error_new("%s; install libarchive, which packs need", dlerror());
}
