# Python objects, without the GIL.

cdef extern from "Python.h" nogil:
    # A tuple never changes, so its items can be borrowed for as long as its owner lives.
    void* borrowed "PyTuple_GET_ITEM" (void* items, Py_ssize_t index)
    Py_ssize_t length "PyTuple_GET_SIZE" (void* items)


# The body of a method that a subclass must supply. Python reports the error as unraisable.
cdef inline void not_implemented(void* owner, const char* method) noexcept with gil:
    raise NotImplementedError(f"{type(<object> owner).__name__} has no {method.decode()}")
