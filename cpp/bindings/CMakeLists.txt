set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core NO_EXTRAS
  clusters.cpp correlated.cpp data.cpp effects.cpp evaluate.cpp gil.cpp groups.cpp inequalities.cpp
  labels.cpp module.cpp passes.cpp records.cpp solve.cpp sparse_solve.cpp windows.cpp)
target_link_libraries(_core PRIVATE perpend)
if(MINGW)
  # Python's headers define this only for Microsoft's compiler.
  target_compile_definitions(_core PRIVATE MS_WIN64)
endif()
install(TARGETS _core DESTINATION perpend COMPONENT python)
