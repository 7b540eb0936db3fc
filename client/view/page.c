#include "client/view/page.h"

#include "common/message.h"

#define LABEL_WIDTH 10

void say_bytes(struct page *page, const char *before, ProtobufCBinaryData bytes)
{
    AUTO_FREE char *text = bytes_to_string(bytes);
    SAY(page, "%s%s", before, text);
}

void end_line(struct page *page, const char *label, bool warning)
{
    if (page->keep) {
        page->keep(page->keeper, label, page->line->str, warning);
        g_string_truncate(page->line, 0);
        return;
    }
    g_autofree char *safe = text_safe(page->line->str);
    fprintf(page->out, "%s%-*s%s",
            terminal_style(&page->terminal, warning ? STYLE_WARNING : STYLE_STRONG), LABEL_WIDTH,
            label, terminal_style(&page->terminal, STYLE_PLAIN));
    text_wrap(page->out, safe, LABEL_WIDTH, page->terminal.width);
    g_string_truncate(page->line, 0);
}

void print_host(struct page *page, const Pb__Host *host)
{
    if (!host->kernel.len)
        return;
    say_bytes(page, "", host->name);
    say_bytes(page, ": Linux ", host->kernel);
    SAY(page, ", %s, %u CPU%s", host->architecture, host->cpus, host->cpus == 1 ? "" : "s");
    if (*host->virtualization && !g_str_equal(host->virtualization, "none"))
        SAY(page, ", %s guest", host->virtualization);
    if (*host->container && !g_str_equal(host->container, "none"))
        SAY(page, ", in a container (%s)", host->container);
    SAY(page, ", %s, perf_event_paranoid %d", host->pmu ? "PMU" : "no PMU",
        host->perf_event_paranoid);
    end_line(page, "Host", false);
}
