cmake_minimum_required(VERSION 3.24)
project(line LANGUAGES CXX)

find_package(perpend 0.1 REQUIRED)
add_executable(line line.cpp)
target_link_libraries(line PRIVATE perpend::perpend)
