/* The same calls through Intel's library, with -DITT, or else through sonde.h. */
#pragma once

#ifdef ITT
#include <ittnotify.h>

static __itt_domain *domain;

#define START() (domain = __itt_domain_create("test"))
#define BEGIN_DYNAMIC(name)                                                                        \
    __itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create(name))
#define BEGIN(name)                                                                                \
    do {                                                                                           \
        static __itt_string_handle *handle;                                                        \
        if (!handle)                                                                               \
            handle = __itt_string_handle_create(name);                                             \
        __itt_task_begin(domain, __itt_null, __itt_null, handle);                                  \
    } while (0)
#define END() __itt_task_end(domain)
#define MARK(text)                                                                                 \
    __itt_marker(domain, __itt_null, __itt_string_handle_create(text), __itt_scope_global)
#define NAME_THREAD(name) __itt_thread_set_name(name)
#define PAUSE() __itt_pause()
#define RESUME() __itt_resume()
#else
#include "../../../agentd/collector/sonde.h"

#define START() ((void)0)
#define BEGIN sonde_task_begin
#define BEGIN_DYNAMIC sonde_task_begin
#define END sonde_task_end
#define MARK sonde_mark
#define NAME_THREAD sonde_name_thread
#define PAUSE sonde_pause
#define RESUME sonde_resume
#endif
