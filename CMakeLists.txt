cmake_minimum_required(VERSION 3.24)
project(perpend VERSION 0.3.0 LANGUAGES CXX)

option(PERPEND_PYTHON "Build the Python extension" OFF)
option(PERPEND_TESTS "Build the C++ tests" OFF)
set(PERPEND_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "perpend's kernels need GCC 11 or Clang 14, or later")
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Compensated sums need every operation rounded as it is written.
add_compile_options(-ffp-contract=off -fno-fast-math -fno-math-errno -Wall -Wextra
                    -Wno-missing-field-initializers)
if(PERPEND_SANITIZE)
  add_compile_options(-fsanitize=${PERPEND_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PERPEND_SANITIZE})
endif()

add_subdirectory(cpp)
include(cpp/cmake/install.cmake)
if(PERPEND_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
