"""The sources of small extension modules."""

import importlib.machinery

from support import REPO

OTHER_PYTHON = REPO / ".tools/python/bin/python3.13"
SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]
BINDING = """
    #include <Python.h>
    extern "C" int %(kernel)s();
    static PyObject* call(PyObject*, PyObject*) { return PyLong_FromLong(%(kernel)s()); }
    static PyMethodDef functions[] = {{"call", call, METH_NOARGS, nullptr}, {}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "%(name)s", nullptr, -1, functions};
    PyMODINIT_FUNC PyInit_%(name)s() { return PyModule_Create(&definition); }
"""
LEVEL = """
    extern "C" int level() {
    #ifdef __SSE4_2__
      return 2;
    #else
      return 1;
    #endif
    }
"""
