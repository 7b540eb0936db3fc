/* A leaf with no frame, in a file of its own so that it can be a library. */
void hot(long count)
{
    for (long i = 0; i < count; i++)
        __asm__ volatile("");
}
