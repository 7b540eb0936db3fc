/* Native code for Python to call, and to be called back from. */

static volatile unsigned sink;

void left(int rounds)
{
    while (rounds--)
        sink += 1;
}

void right(int rounds)
{
    while (rounds--)
        sink += 2;
}

void relay(void (*callback)(void))
{
    callback();
    sink++;
}
