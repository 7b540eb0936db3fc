/* The interpreter as RHEL builds it: a few lines, and the rest in libpython. */
#include <Python.h>

int main(int count, char **words)
{
#if PY_MINOR_VERSION >= 8
    return Py_BytesMain(count, words);
#else
    wchar_t *wide[8] = {0};
    for (int i = 0; i < count && i < 7; i++)
        wide[i] = Py_DecodeLocale(words[i], NULL);
    return Py_Main(count, wide);
#endif
}
