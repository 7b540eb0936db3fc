/* Compares the agent's layout with the headers of the Python that it is compiled against. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>

#define MINOR PY_MINOR_VERSION
#if MINOR == 7
#include <internal/pystate.h>
#elif MINOR == 8
#include <internal/pycore_pystate.h>
#elif MINOR > 8
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#include "agentd/runtime/python/layout.c"

static int faults;

#define SAME(ours, theirs)                                                                         \
    ((ours) == (theirs) || (faults += printf(#ours " is not " #theirs ", %zu\n", (size_t)(theirs))))
#define AT(ours, type, field) SAME(layout.ours, offsetof(type, field))

/* Standard input has the start of _PyRuntime. */
int main(void)
{
    char runtime[2048];
    struct python_layout layout;
    if (!python_layout_find(MINOR, cursor_over(runtime, fread(runtime, 1, sizeof(runtime), stdin)),
                            &layout))
        return puts("no layout");

    SAME(OBJECT_TYPE, offsetof(PyObject, ob_type));
    SAME(OBJECT_LENGTH, offsetof(PyVarObject, ob_size));
    SAME(OBJECT_LENGTH, offsetof(PyASCIIObject, length));
    SAME(STRING_STATE, offsetof(PyASCIIObject, state));
    SAME(TYPE_NAME, offsetof(PyTypeObject, tp_name));
    SAME(BYTES_DATA, offsetof(PyBytesObject, ob_sval));
    SAME(layout.ascii_data, sizeof(PyASCIIObject));
    SAME(layout.wide_data, sizeof(PyCompactUnicodeObject));
    AT(interpreter.next, PyInterpreterState, next);
    AT(thread.next, PyThreadState, next);
    AT(thread.id, PyThreadState, thread_id);
    AT(code.file, PyCodeObject, co_filename);
    AT(code.first_line, PyCodeObject, co_firstlineno);
#if MINOR >= 7
    AT(interpreters, _PyRuntimeState, interpreters.head);
#endif
#if MINOR < 10
    AT(code.lines, PyCodeObject, co_lnotab);
#else
    AT(code.lines, PyCodeObject, co_linetable);
#endif
#if MINOR < 11
    AT(interpreter.threads, PyInterpreterState, tstate_head);
    AT(thread.frame, PyThreadState, frame);
    AT(frame.previous, PyFrameObject, f_back);
    AT(frame.code, PyFrameObject, f_code);
    AT(frame.instruction, PyFrameObject, f_lasti);
    AT(code.name, PyCodeObject, co_name);
#else
    AT(interpreter.threads, PyInterpreterState, threads.head);
    AT(frame.previous, _PyInterpreterFrame, previous);
    AT(code.name, PyCodeObject, co_qualname);
    AT(code.instructions, PyCodeObject, co_code_adaptive);
#endif
#if MINOR == 11 || MINOR == 12
    AT(thread.frame, PyThreadState, cframe);
    AT(frame_in_cframe, _PyCFrame, current_frame);
    AT(frame.code, _PyInterpreterFrame, f_code);
    AT(frame.instruction, _PyInterpreterFrame, prev_instr);
#elif MINOR > 12
    AT(thread.frame, PyThreadState, current_frame);
    AT(frame.code, _PyInterpreterFrame, f_executable);
    AT(frame.instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if MINOR == 11
    AT(frame.entry, _PyInterpreterFrame, is_entry);
#elif MINOR > 11
    AT(frame.entry, _PyInterpreterFrame, owner);
    SAME(FIRST_C_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
    return faults > 0;
}
