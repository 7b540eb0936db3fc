/* Spends a moment entering and leaving a signal handler. */
#include <signal.h>

static void handler(int number)
{
}

int main(void)
{
    signal(SIGUSR1, handler);
    for (int i = 0; i < 100000; i++)
        raise(SIGUSR1);
    return 0;
}
