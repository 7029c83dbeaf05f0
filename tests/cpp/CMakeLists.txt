include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(googletest
  GIT_REPOSITORY https://github.com/google/googletest.git
  GIT_TAG v1.15.2
  GIT_SHALLOW ON
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(perpend_tests ${sources})
target_include_directories(perpend_tests PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
target_link_libraries(perpend_tests PRIVATE perpend GTest::gtest_main)
# The library is what is tested; optimising the tests' own Eigen would double the build.
gcc_flags(flags -O0)
target_compile_options(perpend_tests PRIVATE ${flags})

include(GoogleTest)
gtest_discover_tests(perpend_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
