# The C suite, which `make test` configures. Each c/NAME_test.c and scripts/NAME_test.sh is the test NAME.
# A file cmake/*.cmake can add tests of other kinds.
cmake_minimum_required(VERSION 3.20)
project(rdmakit_tests C)
include(suite.cmake)
find_package(Threads REQUIRED)

add_library(rdmakit SHARED IMPORTED)
set_target_properties(rdmakit PROPERTIES
    IMPORTED_LOCATION "${RDMAKIT_LIB_DIR}/librdmakit.so"
    IMPORTED_NO_SONAME TRUE
    INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/../include")

# Every C file that is not a test is a part of the harness.
file(GLOB harness_sources CONFIGURE_DEPENDS c/*.c)
list(FILTER harness_sources EXCLUDE REGEX "_test\\.c$")
add_library(harness STATIC ${harness_sources})
target_compile_definitions(harness PUBLIC _GNU_SOURCE)
target_link_libraries(harness PUBLIC rdmakit Threads::Threads)
# For tests that make verbs calls of their own.
target_link_libraries(harness INTERFACE -Wl,--as-needed ibverbs rdmacm ${CMAKE_DL_LIBS})

file(GLOB tests CONFIGURE_DEPENDS c/*_test.c scripts/*_test.sh)
foreach(source IN LISTS tests)
    string(REGEX REPLACE ".*/(.*)_test\\.[a-z]+$" "\\1" name "${source}")
    if(source MATCHES "\\.c$")
        add_executable(${name}_test "${source}")
        target_link_libraries(${name}_test PRIVATE harness)
        add_suite_test(${name} ${name}_test)
    else()
        add_suite_test(${name} bash "${source}")
    endif()
    # These change the Soft-RoCE guest's network, which every other test uses.
    if(name MATCHES "^guest_")
        set_tests_properties(${name} PROPERTIES RUN_SERIAL TRUE)
    endif()
endforeach()

file(GLOB extensions CONFIGURE_DEPENDS cmake/*.cmake)
foreach(extension IN LISTS extensions)
    include("${extension}")
endforeach()
