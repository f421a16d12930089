# The ports against the hand-written programs that they replace, which are no part of this project.
# `make test-originals` configures it. Each script here gets the folder of the built originals.
cmake_minimum_required(VERSION 3.20)
project(rdmakit_originals NONE)
include(../suite.cmake)

set(RDMAKIT_REFERENCE "" CACHE PATH "The folder with originals/, tools/ and pyverbs-on-rxe.txt")
set(RDMAKIT_ORIGINALS "" CACHE PATH "The folder of the built originals")

file(GLOB scripts CONFIGURE_DEPENDS *.sh)
foreach(script IN LISTS scripts)
    get_filename_component(name "${script}" NAME_WE)
    add_suite_test(${name} "${PROJECT_SOURCE_DIR}/isolated" bash "${script}" "${RDMAKIT_ORIGINALS}")
    # In the guest they share one network, and so their fixed ports.
    set_tests_properties(${name} PROPERTIES RESOURCE_LOCK fixed_ports)
endforeach()

foreach(profile none roce)
    add_suite_test(pyverbs_${profile} "${PROJECT_SOURCE_DIR}/isolated" "${PROJECT_SOURCE_DIR}/pyverbs"
        "${RDMAKIT_REFERENCE}" ${profile})
endforeach()
