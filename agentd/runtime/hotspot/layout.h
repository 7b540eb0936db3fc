/* Where a JVM keeps things, as its exported tables (gHotSpotVMStructs and its kin) give it. */
#pragma once

#include "agentd/runtime/runtime.h"

/*
 * Each has the names that versions give it. "Type.field" is an offset, or a static field's address,
 * and "Type." is a size. Every version has those that come before RELEASE_PATCH.
 */
#define LAYOUT_FIELDS(X)                                                                           \
    X(RELEASE_MAJOR, "Abstract_VM_Version._vm_major_version")                                      \
    X(CALL_STUB_RETURN, "StubRoutines._call_stub_return_address")                                  \
    X(INTERPRETER, "AbstractInterpreter._code")                                                    \
    X(QUEUE_BUFFER, "StubQueue._stub_buffer")                                                      \
    X(QUEUE_END, "StubQueue._queue_end")                                                           \
    X(CODELET_SIZE, "InterpreterCodelet._size")                                                    \
    X(HEAPS, "CodeCache._heap CodeCache._heaps")                                                   \
    X(LIST_DATA, "GrowableArray<int>._data")                                                       \
    X(HEAP_MEMORY, "CodeHeap._memory")                                                             \
    X(HEAP_MAP, "CodeHeap._segmap")                                                                \
    X(HEAP_SHIFT, "CodeHeap._log2_segment_size")                                                   \
    X(SPACE_LOW, "VirtualSpace._low")                                                              \
    X(SPACE_LIMIT, "VirtualSpace._high_boundary")                                                  \
    X(BLOCK_SIZEOF, "HeapBlock.")                                                                  \
    X(BLOCK_USED, "HeapBlock::Header._used")                                                       \
    X(BLOB_NAME, "CodeBlob._name")                                                                 \
    X(BLOB_SIZE, "CodeBlob._size")                                                                 \
    X(BLOB_FRAME, "CodeBlob._frame_size")                                                          \
    X(BLOB_CODE, "CodeBlob._code_offset CodeBlob._code_begin")                                     \
    X(BLOB_DATA, "CodeBlob._data_offset")                                                          \
    X(CODE_METHOD, "nmethod._method CompiledMethod._method")                                       \
    X(CODE_ID, "nmethod._compile_id")                                                              \
    X(CODE_STUBS, "nmethod._stub_offset")                                                          \
    X(CODE_SAVED_PC, "nmethod._orig_pc_offset")                                                    \
    X(CODE_PCS, "nmethod._scopes_pcs_offset")                                                      \
    X(CODE_PCS_LIMIT, "nmethod._dependencies_offset nmethod._immutable_data")                      \
    X(CODE_SCOPES, "nmethod._scopes_data_offset CompiledMethod._scopes_data_begin")                \
    X(CODE_METADATA, "nmethod._metadata_offset CodeBlob._mutable_data")                            \
    X(CODE_DEOPT, "nmethod._deoptimize_offset CompiledMethod._deopt_handler_begin "                \
                  "nmethod._deopt_handler_offset")                                                 \
    X(CODE_DEOPT_HANDLE, "nmethod._deoptimize_mh_offset CompiledMethod._deopt_mh_handler_begin "   \
                         "nmethod._deopt_mh_handler_offset")                                       \
    X(METHOD_BODY, "Method._constMethod")                                                          \
    X(BODY_SIZEOF, "ConstMethod.")                                                                 \
    X(BODY_POOL, "ConstMethod._constants")                                                         \
    X(BODY_WORDS, "ConstMethod._constMethod_size")                                                 \
    X(BODY_FLAGS, "ConstMethod._flags ConstMethod._flags._flags")                                  \
    X(BODY_CODE_SIZE, "ConstMethod._code_size")                                                    \
    X(BODY_NAME, "ConstMethod._name_index")                                                        \
    X(POOL_SIZEOF, "ConstantPool.")                                                                \
    X(POOL_CLASS, "ConstantPool._pool_holder")                                                     \
    X(SOURCE_NAME, "InstanceKlass._source_file_name_index ConstantPool._source_file_name_index")   \
    X(CLASS_NAME, "Klass._name")                                                                   \
    X(CLASS_POOL, "InstanceKlass._constants")                                                      \
    X(CLASS_FIELDS, "InstanceKlass._fields InstanceKlass._fieldinfo_stream")                       \
    X(SYMBOL_LENGTH, "Symbol._length")                                                             \
    X(SYMBOL_BODY, "Symbol._body")                                                                 \
    X(THREAD_OBJECT, "JavaThread._threadObj")                                                      \
    X(THREAD_STACK, "JavaThread._stack_base")                                                      \
    X(THREAD_NAME, "NamedThread._name")                                                            \
    X(RELEASE_PATCH, "Abstract_VM_Version._vm_security_version")                                   \
    X(POOL_VERSION, "ConstantPool._major_version")                                                 \
    X(BLOB_RELOCATIONS, "CodeBlob._relocation_size")                                               \
    X(CLASS_FIELD_COUNT, "InstanceKlass._java_fields_count")                                       \
    X(OOP_BASE,                                                                                    \
      "Universe._narrow_oop._base CompressedOops._narrow_oop._base CompressedOops._base")          \
    X(OOP_SHIFT,                                                                                   \
      "Universe._narrow_oop._shift CompressedOops._narrow_oop._shift CompressedOops._shift")       \
    X(COUNTERS, "PerfMemory._start")                                                               \
    X(CAN_REDEFINE, "JvmtiExport._can_hotswap_or_post_breakpoint")                                 \
    X(THREAD_CLASS, WELL_KNOWN("Thread"))                                                          \
    X(STRING_CLASS, WELL_KNOWN("String"))

#define WELL_KNOWN(name)                                                                           \
    "SystemDictionary._well_known_klasses[SystemDictionary::" name "_klass_knum] "                 \
    "vmClasses._klasses[static_cast<int>(vmClassID::" name "_klass_knum)]"

enum field {
#define X(id, names) id,
    LAYOUT_FIELDS(X)
#undef X
    FIELD_COUNT
};

/* The reserved range of a part of the code cache, and its map with a byte for each segment. */
struct heap {
    uint64_t start, end, map;
    unsigned shift;
};

struct layout {
    unsigned version; /* as 8 or 21 */
    uint64_t fields[FIELD_COUNT];
    struct heap heaps[4];
    size_t heap_count;
    uint64_t call_stub_return;
    uint64_t unloaded_classes; /* where it counts them, or 0 */
    /* From libjvm's symbol table, so 0 if it is stripped. */
    uint64_t stub_list, watcher_vtable;
    bool records_everything; /* -XX:+DebugNonSafepoints */
};

/* Call it once the JVM runs code of its own making. False comes with a notice. */
bool layout_load(struct layout *layout, struct guest *guest, const struct mapping *libjvm);
/* NULL outside the code cache. */
const struct heap *layout_heap(const struct layout *layout, uint64_t address);
