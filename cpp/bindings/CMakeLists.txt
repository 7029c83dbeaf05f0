set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core NO_EXTRAS
  data.cpp effects.cpp evaluate.cpp gil.cpp groups.cpp module.cpp passes.cpp records.cpp solve.cpp)
target_sources(_core PRIVATE clusters.cpp labels.cpp sparse_solve.cpp)
target_sources(_core PRIVATE correlated.cpp)
target_sources(_core PRIVATE inequalities.cpp)
target_link_libraries(_core PRIVATE perpend)
if(MINGW)
  # Python's headers define this only for Microsoft's compiler.
  target_compile_definitions(_core PRIVATE MS_WIN64)
endif()
install(TARGETS _core DESTINATION perpend COMPONENT python)
