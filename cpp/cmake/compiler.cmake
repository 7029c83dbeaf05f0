# Checks the compiler, and sets the flags on which the results depend.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR
    "perpend's kernels need GCC 11 or Clang 14, or later, and ${CMAKE_CXX_COMPILER_ID} is neither. "
    "On Windows, add \"C++ Clang tools for Windows\" in the Visual Studio Installer, then run\n"
    "  pip install . -Ccmake.args=-TClangCL")
endif()

# Sets `result` to GCC's flags as this compiler takes them. clang-cl ignores them without a prefix.
function(gcc_flags result)
  if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
    list(TRANSFORM ARGN PREPEND "/clang:")
  endif()
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

# Compensated sums need every operation rounded as it is written. Contraction is turned off last,
# since -fno-fast-math turns it back on in some versions of Clang.
gcc_flags(flags -fno-fast-math -fno-math-errno -ffp-contract=off
                -Wall -Wextra -Wno-missing-field-initializers)
add_compile_options(${flags})

if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On Windows, GCC spills AVX registers to a stack that it has not aligned for them.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
endif()
if(MINGW)
  # Users have none of MinGW's run-time libraries.
  add_link_options(-static)
endif()

if(PERPEND_SANITIZE)
  add_compile_options(-fsanitize=${PERPEND_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PERPEND_SANITIZE})
endif()
