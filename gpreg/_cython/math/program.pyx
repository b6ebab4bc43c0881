"""A register machine for the expressions of a formula, run on a cache-sized chunk at a time.

Instruction i writes register i. A register is a pointer and a step, so columns are read where they
lie, and whatever is the same for all points (step 0) is computed once for a chunk.
"""

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport NAN, isnan
from libc.string cimport memcpy

import numpy as np

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    CHUNK = 256

ctypedef void (*Loop)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil

cdef enum Operation:
    NUMBER, PARAMETER, COLUMN, GAP, UFUNC, LESS, EQUAL, SELECT, LOOKUP, INTERPOLATE

OPERATIONS = {
    "number": NUMBER,
    "parameter": PARAMETER,
    "column": COLUMN,
    "gap": GAP,
    "ufunc": UFUNC,
    "less": LESS,
    "equal": EQUAL,
    "select": SELECT,
    "lookup": LOOKUP,
    "interpolate": INTERPOLATE,
}

cdef struct Register:
    Operation operation
    int arity
    Register* operands[3]
    Py_ssize_t index  # of the parameter or the gap; or the length of `array`
    const double* array  # a column or a table
    Loop loop
    void* loop_data
    double* space
    const double* values
    Py_ssize_t step


cdef class Program:
    """Instructions (operation, operands, argument), and the registers that are the outputs."""

    def __cinit__(self, instructions, outputs):
        self.size, self.outputs = len(instructions), len(outputs)
        self.results = np.array(outputs, dtype=np.intc)
        self.space = np.zeros((self.size, CHUNK))
        self.arrays = []
        self.row_count = -1
        self.registers = PyMem_Calloc(self.size, sizeof(Register))
        if self.registers == NULL:
            raise MemoryError
        for i, (operation, operands, argument) in enumerate(instructions):
            load(self, i, OPERATIONS[operation], operands, argument)

    def __dealloc__(self):
        PyMem_Free(self.registers)

    cdef void run(
        self, const double* parameters, Cases cases, double* out, Py_ssize_t ld
    ) noexcept nogil:
        cdef Register* registers = <Register*> self.registers
        cdef Register* result
        cdef double* target
        cdef double value
        cdef Py_ssize_t i, j, n, start = 0
        while start < cases.count:
            n = min(<Py_ssize_t> CHUNK, cases.count - start)
            for i in range(self.size):
                execute(registers + i, parameters, &cases, start, n)
            for j in range(self.outputs):
                result, target = registers + self.results[j], out + start + j * ld
                if result.step:
                    memcpy(target, result.values, n * sizeof(double))
                else:
                    value = result.values[0]
                    for i in range(n):
                        target[i] = value
            start += n

    def evaluate(self, parameters, completed, rows=None, int gap=-1, candidates=None):
        """The outputs (S, n, outputs) for parameters (S, k) and the gaps' values (rows, V).

        The n points are all the rows, or `rows`. `candidates` (n,) stand in for column `gap`.
        """
        cdef const double[:, ::1] theta = np.ascontiguousarray(parameters, dtype=float)
        cdef const double[:, ::1] values = np.ascontiguousarray(np.transpose(completed), float)
        cdef const int[::1] chosen
        cdef const double[::1] tried
        cdef Py_ssize_t s, n = values.shape[1]
        if theta.shape[1] < self.parameter_count or values.shape[0] < self.gap_count:
            raise ValueError("The program needs more parameters or more completed columns.")
        if self.row_count not in (-1, n):
            raise ValueError(f"The program was made for {self.row_count} rows, not {n}.")
        cdef Cases cases = Cases(NULL, n, &values[0, 0], n, gap, NULL)
        if rows is not None:
            chosen = np.ascontiguousarray(np.arange(n, dtype=np.intc)[rows])
            cases.rows, cases.count = &chosen[0], chosen.shape[0]
        if gap >= 0:
            tried = np.array(np.broadcast_to(candidates, cases.count), dtype=float)
            cases.candidates = &tried[0]
        result = np.empty((theta.shape[0], self.outputs, cases.count))
        cdef double[:, :, ::1] out = result
        with nogil:
            for s in range(theta.shape[0]):
                self.run(&theta[s, 0], cases, &out[s, 0, 0], cases.count)
        return result.transpose(0, 2, 1)


cdef void load(Program program, int i, Operation operation, operands, argument) except *:
    cdef Register* registers = <Register*> program.registers
    cdef Register* own = registers + i
    cdef const double[::1] array
    cdef Py_ssize_t k
    own.operation, own.arity = operation, len(operands)
    own.space = &program.space[i, 0]
    own.values = own.space
    own.step = operation == COLUMN or operation == GAP
    for k in range(own.arity):
        own.operands[k] = registers + <Py_ssize_t> operands[k]
        own.step |= own.operands[k].step
    if operation == NUMBER:
        own.space[0] = argument
    elif operation == PARAMETER:
        own.index = argument
        program.parameter_count = max(program.parameter_count, own.index + 1)
    elif operation == GAP:
        own.index = argument
        program.gap_count = max(program.gap_count, own.index + 1)
    elif operation == UFUNC:  # NumPy's own loop, so the values are those of the design's arrays
        k = argument.types.index("d" * own.arity + "->d")
        own.loop = <Loop> <void*> (<cnp.ufunc?> argument).functions[k]
        own.loop_data = (<cnp.ufunc> argument).data[k]
    elif operation in (COLUMN, LOOKUP, INTERPOLATE):
        program.arrays.append(np.ascontiguousarray(argument, dtype=float))
        array = program.arrays[len(program.arrays) - 1]
        own.array, own.index = &array[0], array.shape[0]
        if operation == COLUMN:
            program.row_count = own.index


cdef inline void execute(
    Register* own, const double* parameters, const Cases* cases, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    if own.operation == PARAMETER:
        own.values = parameters + own.index
    elif own.operation == COLUMN:
        gather(own, own.array, cases.rows, start, n)
    elif own.operation == GAP:
        if own.index == cases.gap:
            own.values = cases.candidates + start
        else:
            gather(own, cases.completed + own.index * cases.stride, cases.rows, start, n)
    elif own.operation != NUMBER:
        calculate(own, n if own.step else 1)


cdef inline void gather(
    Register* own, const double* column, const int* rows, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if rows == NULL:
        own.values = column + start
        return
    own.values = own.space
    for i in range(n):
        own.space[i] = column[rows[start + i]]


cdef inline double operand(const Register* own, int k, Py_ssize_t i) noexcept nogil:
    return own.operands[k].values[i * own.operands[k].step]


cdef void calculate(Register* own, cnp.npy_intp n) noexcept nogil:
    cdef char* arguments[4]
    cdef cnp.npy_intp steps[4]
    cdef double* out = own.space
    cdef double a, b
    cdef Py_ssize_t i, k
    if own.operation == UFUNC:
        for k in range(own.arity):
            arguments[k] = <char*> own.operands[k].values
            steps[k] = own.operands[k].step * sizeof(double)
        arguments[own.arity], steps[own.arity] = <char*> out, sizeof(double)
        own.loop(arguments, &n, steps, own.loop_data)
    elif own.operation == LESS or own.operation == EQUAL:
        for i in range(n):
            a, b = operand(own, 0, i), operand(own, 1, i)
            if isnan(a) or isnan(b):
                out[i] = NAN
            else:
                out[i] = a < b if own.operation == LESS else a == b
    elif own.operation == SELECT:
        for i in range(n):
            a = operand(own, 0, i)
            out[i] = NAN if isnan(a) else operand(own, 1 if a != 0 else 2, i)
    elif own.operation == LOOKUP:  # the nearest entry
        for i in range(n):
            a = operand(own, 0, i)
            out[i] = own.array[<Py_ssize_t> (a + 0.5)] if 0 <= a <= own.index - 1 else NAN
    else:
        for i in range(n):
            a = operand(own, 0, i)
            if 0 <= a < own.index - 1:
                k = <Py_ssize_t> a
                out[i] = own.array[k] + (a - k) * (own.array[k + 1] - own.array[k])
            else:
                out[i] = NAN
