# What every test of the project is given. Exit status 77 is a skip.
enable_testing()

set(RDMAKIT_LIB_DIR "" CACHE PATH "The folder of librdmakit.so and of the rdmakit command")
set(RDMAKIT_EXAMPLES "" CACHE PATH "The folder of the built examples")

function(add_suite_test name)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..")
    set_tests_properties(${name} PROPERTIES
        SKIP_RETURN_CODE 77
        TIMEOUT 300
        ENVIRONMENT "RDMAKIT_TEST_EXAMPLES=${RDMAKIT_EXAMPLES};RDMAKIT_TEST_LIB_DIR=${RDMAKIT_LIB_DIR}")
endfunction()
