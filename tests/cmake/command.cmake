# It takes the guest's device away for a while.
set_tests_properties(command_doctor PROPERTIES RUN_SERIAL TRUE)
