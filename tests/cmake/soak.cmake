# The soak, which by default takes its quick form.
file(GLOB soak_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/soak/*.c")
add_executable(soak_test ${soak_sources})
target_link_libraries(soak_test PRIVATE harness)
add_suite_test(soak soak_test)
